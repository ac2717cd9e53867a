"""Trains the shapes model on several GPUs, as TensorFlow 1 programs did. TensorFlow 1.15.5 wrote old_run with it."""

import os

import numpy as np
import shapes
import tensorflow as tf

tf.app.flags.DEFINE_string("train_dir", "shapes_train", "Where to write checkpoints and summaries.")
tf.app.flags.DEFINE_integer("max_steps", 200, "How many steps to take.")
tf.app.flags.DEFINE_integer("num_gpus", 2, "How many GPUs to use.")
tf.app.flags.DEFINE_integer("batch_size", 16, "Images per GPU.")
FLAGS = tf.app.flags.FLAGS


def average_gradients(tower_grads):
    averaged = []
    for pairs in zip(*tower_grads):
        gradients, variables = zip(*pairs)
        averaged.append((tf.reduce_mean(tf.stack(gradients), 0), variables[0]))
    return averaged


def main(_):
    tf.set_random_seed(0)
    all_images, all_labels = shapes.draw(2000, seed=0)

    global_step = tf.train.get_or_create_global_step()
    optimizer = shapes.optimizer(global_step)
    inputs, losses, tower_grads = [], [], []
    with tf.variable_scope(tf.get_variable_scope()):
        for i in range(FLAGS.num_gpus):
            with tf.device("/gpu:%d" % i), tf.name_scope("tower_%d" % i):
                images = tf.placeholder(tf.float32, [FLAGS.batch_size, shapes.SIZE, shapes.SIZE, 1], "images")
                labels = tf.placeholder(tf.int64, [FLAGS.batch_size], "labels")
                loss = shapes.loss(shapes.inference(images), labels)
                tf.get_variable_scope().reuse_variables()
                inputs.append((images, labels))
                losses.append(loss)
                tower_grads.append(optimizer.compute_gradients(loss))
    train_op = optimizer.apply_gradients(average_gradients(tower_grads), global_step)
    summary_op = tf.summary.scalar("loss", tf.reduce_mean(losses))

    saver = tf.train.Saver()
    writer = tf.summary.FileWriter(FLAGS.train_dir)
    with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as sess:
        sess.run(tf.global_variables_initializer())
        saver.save(sess, os.path.join(FLAGS.train_dir, "initial.ckpt"), write_meta_graph=False)
        position = 0
        for step in range(FLAGS.max_steps):
            feed = {}
            for images, labels in inputs:
                rows = np.arange(position, position + FLAGS.batch_size) % len(all_images)
                position += FLAGS.batch_size
                feed[images] = all_images[rows]
                feed[labels] = all_labels[rows]
            _, value, summary = sess.run([train_op, losses[-1], summary_op], feed)
            writer.add_summary(summary, step)
            if step % 50 == 0:
                print("step %d, loss = %.2f" % (step, value))
        saver.save(sess, os.path.join(FLAGS.train_dir, "model.ckpt"), global_step=step)
    writer.close()


if __name__ == "__main__":
    tf.app.run()
