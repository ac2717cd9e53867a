"""A batch of no images with TensorFlow's own kernels. test_layers.py tries ours on them."""

from processes import program, run
from samples import metrics

NET = """
    def loss(rows):
        boxes = tf.boolean_mask(tf.reshape(rows, [-1, 4, 4, 1]), rows[:, 0] > 9)
        y = tf.nn.conv2d(boxes, tf.get_variable("kernel", [3, 3, 1, 2]), 1, "SAME")
        y = tf.nn.max_pool2d(tf.nn.bias_add(y, tf.get_variable("bias", [2])), 2, 2, "SAME")
        return tf.reduce_sum(y)

    rows = np.zeros([2, 16], "f")
"""


def test_under_run():
    old = program(f"""{NET}
    gradients = tf.gradients(loss(tf.placeholder_with_default(rows, [2, 16])), tf.global_variables())
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        print([(gradient.size, gradient.any().item()) for gradient in session.run(gradients)])
    """)
    assert run("run", "--nocpu_kernels", old).out == "[(18, False), (2, False)]\n"


def test_under_the_trainer():
    port = program(f"""{NET}
    lt.TowerTrainer(
        lambda tower, batch: loss(tf.nest.flatten(batch)[0]),
        lambda step: tf.train.AdamOptimizer(),
        lt.array_inputs(rows, batch_size=2),
        train_dir="run",
        options=lt.Options(cpu_kernels=False),
    ).train(1)
    """)
    run(port)
    assert [row["loss"] for row in metrics("run")] == [0]
