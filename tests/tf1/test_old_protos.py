"""A repository's `_pb2.py` files from an old protoc still import."""

import sys

import pytest
from google.protobuf import descriptor_pb2
from samples import put

from legacy_towers.tf1.imports import load_file

GENERATED = """from google.protobuf import descriptor
_b = lambda text: text.encode('latin1')
DESCRIPTOR = descriptor.FileDescriptor(name='{name}.proto', package='{name}', serialized_pb={description})
RATE = descriptor.FieldDescriptor(
    name='rate', full_name='{name}.Config.rate', index=0, number=200, type=2, cpp_type=6, label=1, default_value=0.5,
    message_type=None, enum_type=None, containing_type=None, is_extension=False, extension_scope=None)
"""


@pytest.mark.parametrize(("name", "spelling"), [("wrapped", "_b({})"), ("literal", "b{}")])
def test_an_old_generated_file_gives_its_messages(name, spelling):
    file = descriptor_pb2.FileDescriptorProto(name=f"{name}.proto", package=name)
    file.message_type.add(name="Config").field.add(name="rate", number=200, type=2, label=1, default_value="0.5")
    description = spelling.format(repr(file.SerializeToString()).removeprefix("b"))
    put(f"{name}_pb2.py", GENERATED.format(name=name, description=description))

    config = load_file(f"{name}_pb2.py").Config
    del sys.modules[f"{name}_pb2"]
    assert config().rate == 0.5 and config.FromString(config(rate=2).SerializeToString()).rate == 2
