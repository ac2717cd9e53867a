"""`_pb2.py` files from before protoc 3.19. Today's protobuf refuses their code, but reads the description inside it."""

import ast
from types import ModuleType


def is_refusal(error: TypeError, module: ModuleType) -> bool:
    return module.__name__.endswith("_pb2") and "be created directly" in str(error)


def build_messages(module: ModuleType, tree: ast.Module) -> None:
    """The modules of the files that it depends on must have been imported."""
    from google.protobuf import descriptor_pool
    from google.protobuf.internal import builder

    keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword))
    value = next(keyword.value for keyword in keywords if keyword.arg == "serialized_pb")
    # By protoc's version, it is `"..."`, `_b("...")` or `b"..."`.
    text = ast.literal_eval(value.args[0] if isinstance(value, ast.Call) else value)
    file = descriptor_pool.Default().AddSerializedFile(text.encode("latin1") if isinstance(text, str) else text)

    vars(module)["DESCRIPTOR"] = file
    builder.BuildTopDescriptorsAndMessages(file, module.__name__, vars(module))
