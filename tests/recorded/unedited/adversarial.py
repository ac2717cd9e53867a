"""Two train ops in turn. Python feeds a term's weight, which starts at 0, and the step."""

import sys

import numpy as np
import tensorflow as tf

real = tf.placeholder(tf.float32, [None, 3])
warm_up = tf.placeholder(tf.float32, [])
iteration = tf.placeholder(tf.int32, [])
fake = tf.layers.dense(tf.random_normal([8, 2]), 3, name="generator")
judge = tf.layers.Dense(1, name="judge")
judge_loss = tf.reduce_mean(tf.nn.softplus(judge(fake))) + tf.reduce_mean(tf.nn.softplus(-judge(real)))
judge_loss += warm_up * tf.reduce_mean(tf.square(judge(real)))
generator_loss = tf.reduce_mean(tf.nn.softplus(-judge(fake)))

rate = tf.train.piecewise_constant(iteration, [5000], [0.01, 0.001])
train_judge = tf.train.RMSPropOptimizer(rate).minimize(judge_loss, var_list=tf.trainable_variables("judge"))
train_generator = tf.train.AdamOptimizer(0.02).minimize(generator_loss, var_list=tf.trainable_variables("generator"))

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(5):
        session.run(train_judge, {real: np.random.randn(8, 3), warm_up: step / 10.0, iteration: step})
        session.run(train_generator)
    tf.train.Saver(save_relative_paths=True).save(session, sys.argv[1] + "/model.ckpt", 5)
