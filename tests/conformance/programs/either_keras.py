"""Probes for what `tf.keras` and stand-alone Keras have in common. Each function is given the package."""

import os
import pickle
import sys

import numpy as np
import tensorflow as tf
from probes import RECORDING, digest, given, kept, model_probe, numbers, probe, raised

ROWS = numbers("rows", 8, 3)
CLASSES = np.array([0, 1, 1, 0, 1, 0, 0, 1])
ONE_HOT = np.eye(2, dtype="float32")[CLASSES]
STEPS = numbers("steps", 8, 4, 3)
DEVICES = ["/device:CPU:0", "/device:GPU:0", "/device:GPU:1"]


def keras_probe(keras, function=None, name=None, **options):
    """A probe that starts with a new graph, session and numbering of layers."""
    if function is None:
        return lambda function: keras_probe(keras, function, name, **options)

    def afresh():
        keras.backend.clear_session()
        return function()

    probe(afresh, name or function.__name__, **options)
    return function


def fixed(model):
    """Variances stay positive, since each weight is at least 0.05."""
    weights = enumerate(model.get_weights())
    model.set_weights([0.3 + numbers(str(index), *weight.shape) / 4 for index, weight in weights])
    return model


def classifier(keras, optimizer="sgd", *middle):
    first = keras.layers.Dense(4, activation="tanh", input_shape=(3,), kernel_regularizer=keras.regularizers.l2(0.01))
    model = keras.Sequential([first] + list(middle) + [keras.layers.Dense(2, activation="softmax")])
    model.compile(optimizer, "categorical_crossentropy", metrics=["accuracy"])
    return fixed(model)


def weights_of(model):
    return [digest(weight) for weight in model.get_weights()]


def history_of(fitted):
    return {name: np.float64(values) for name, values in fitted.history.items()}


def without_a_race(keras, model):
    """Keras 2.2.4 reads its step counter while adding to it. At step 100,000, that no longer matters."""
    if keras.__version__ == "2.2.4":
        keras.backend.set_value(model.optimizer.iterations, 100000)
    return model


def through_layers(keras):
    """The tolerance for large steps. Keras 2.2.4 may update one layer while the gradient still passes through it."""
    return 5e-3 if keras.__version__ == "2.2.4" else 1e-4


def losses(keras):
    K = keras.backend
    names = """mean_squared_error mean_absolute_error mean_absolute_percentage_error mean_squared_logarithmic_error
        squared_hinge hinge categorical_hinge logcosh categorical_crossentropy binary_crossentropy
        kullback_leibler_divergence poisson cosine_proximity"""

    @keras_probe(keras)
    def losses_of_softmax_and_sigmoid():
        truth, logits = tf.constant(ONE_HOT[:2]), given(2, 2) * 20
        scores = [K.softmax(logits), K.sigmoid(logits)]
        tensors = {name: [keras.losses.get(name)(truth, each) for each in scores] for name in names.split()}
        return K.get_session().run(tensors)

    @keras_probe(keras)
    def backend_functions():
        tensors = {
            "batch_dot": K.batch_dot(given(2, 3, 2), given(2, 3, 2), axes=(2, 2)),
            "batch_dot of rank 4": K.shape(K.batch_dot(given(2, 3, 4, 5), given(2, 3, 5, 2))),
            "dot": K.dot(given(2, 2, 3), given(3, 2)),
            "hard_sigmoid": K.hard_sigmoid(given(4) * 4),
            "relu": K.relu(given(4) * 4, alpha=0.1, max_value=2),
            "resize_images": K.resize_images(given(1, 2, 2, 1), 2, 2, "channels_last", interpolation="bilinear"),
            "switch": K.switch(given(3) > 0, given(3), K.zeros_like(given(3))),
            "sparse": K.sparse_categorical_crossentropy(tf.constant([0, 1]), K.softmax(given(2, 2))),
            "ctc": K.ctc_batch_cost([[0, 1]], K.softmax(given(1, 4, 3)), tf.constant([[4]]), tf.constant([[2]])),
        }
        return K.get_session().run(tensors)


def optimizers(keras):
    for name in ["SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam"]:

        @keras_probe(keras, name=name + " by default")
        def by_default():
            model = keras.Sequential([keras.layers.Dense(1, input_shape=(3,), use_bias=False)])
            model.compile(getattr(keras.optimizers, name)(), "mse")
            before = fixed(without_a_race(keras, model)).get_weights()[0]
            losses = [model.train_on_batch(ROWS, CLASSES) for _ in range(3)]
            return losses, (model.get_weights()[0] - before) * 100, model.optimizer.get_config()

    @keras_probe(keras, tolerance=through_layers(keras))
    def decay_momentum_and_clipping():
        model = classifier(keras, keras.optimizers.SGD(lr=0.1, decay=1e-5, momentum=0.9, nesterov=True, clipnorm=0.1))
        without_a_race(keras, model)
        return [model.train_on_batch(ROWS, ONE_HOT) for _ in range(3)], weights_of(model)

    @keras_probe(keras, tolerance=through_layers(keras))
    def optimizer_of_tensorflow():
        model = classifier(keras, tf.train.AdamOptimizer(0.1))
        return [model.train_on_batch(ROWS, ONE_HOT) for _ in range(3)]


def layers(keras):
    L = keras.layers
    image, steps = (2, 4, 4, 2), (2, 3, 2)
    cases = {
        "Dense": (lambda: L.Dense(2, activation="selu"), steps),
        "Conv1D": (lambda: L.Conv1D(2, 2, padding="causal", dilation_rate=2), steps),
        "Conv2D": (lambda: L.Conv2D(1, 3, strides=2, padding="same"), image),
        "Conv2DTranspose": (lambda: L.Conv2DTranspose(1, 2, strides=2), (1, 2, 2, 2)),
        "SeparableConv2D": (lambda: L.SeparableConv2D(1, 3), image),
        "DepthwiseConv2D": (lambda: L.DepthwiseConv2D(3), image),
        "LocallyConnected1D": (lambda: L.LocallyConnected1D(2, 2), steps),
        "AveragePooling2D": (lambda: L.AveragePooling2D(3, padding="same"), image),
        "UpSampling2D": (lambda: L.UpSampling2D(interpolation="bilinear"), (1, 2, 2, 1)),
        "BatchNormalization": (L.BatchNormalization, steps),
        "PReLU": (L.PReLU, steps),
        "TimeDistributed": (lambda: L.TimeDistributed(L.Dense(1)), steps),
        "SimpleRNN": (lambda: L.SimpleRNN(2, go_backwards=True), steps),
        "GRU": (lambda: L.GRU(2, return_sequences=True), steps),
        "LSTM": (lambda: L.LSTM(2, return_state=True), steps),
        "Bidirectional": (lambda: L.Bidirectional(L.LSTM(1)), steps),
        "stacked cells": (lambda: L.RNN([L.LSTMCell(2), L.GRUCell(1)], unroll=True), steps),
        "ConvLSTM2D": (lambda: L.ConvLSTM2D(1, 2), (1, 2, 3, 3, 1)),
    }
    for name in sorted(cases):
        make, shape = cases[name]
        model_probe(lambda: make()(given(*shape)), name)

    @keras_probe(keras)
    def masked_embedding():
        model = keras.Sequential([L.Embedding(5, 2, mask_zero=True), L.GRU(2, return_sequences=True)])
        return fixed(model).predict(np.array([[1, 2, 0], [0, 3, 4]]))

    @keras_probe(keras)
    def stateful_rnn():
        model = fixed(keras.Sequential([L.SimpleRNN(1, stateful=True, batch_input_shape=(2, 4, 3))]))
        results = [model.predict(STEPS[:2]), model.predict(STEPS[:2])]
        model.reset_states()
        return results, model.predict(STEPS[:2])

    @keras_probe(keras)
    def learning_phase():
        model = keras.Sequential([L.Dropout(0.5, input_shape=(400,))])
        call = keras.backend.function([model.input, keras.backend.learning_phase()], [model.output])
        return [np.unique(call([np.ones((1, 400)), phase])[0]) for phase in (0, 1)]

    @keras_probe(keras, tolerance=0.01)
    def spread_of_initializers():
        names = "glorot_uniform glorot_normal he_normal he_uniform lecun_normal uniform normal truncated_normal"
        tensors = [keras.initializers.get(name)((400, 400)) for name in names.split()]
        return [float(np.log(value.std())) for value in keras.backend.get_session().run(tensors)]


def training(keras):
    L, callbacks = keras.layers, keras.callbacks

    def batches():
        while True:
            yield ROWS[:4], ONE_HOT[:4]
            yield ROWS[4:], ONE_HOT[4:]

    @keras_probe(keras, tolerance=through_layers(keras))
    def fit_evaluate_and_predict():
        model = classifier(keras, "rmsprop", L.BatchNormalization())
        np.random.seed(1)
        fitted = model.fit(ROWS, ONE_HOT, 4, 2, validation_split=0.25, class_weight={0: 1.0, 1: 3.0}, verbose=1)
        scores = model.evaluate(ROWS, ONE_HOT, batch_size=3, sample_weight=np.arange(8.0), verbose=0)
        return history_of(fitted), np.float64(scores), model.predict_classes(ROWS), weights_of(model)

    @keras_probe(keras)
    def generators_and_sequences():
        class Halves(keras.utils.Sequence):
            def __len__(self):
                return 2

            def __getitem__(self, index):
                return ROWS[index::2], ONE_HOT[index::2]

        model = classifier(keras)
        fitted = model.fit_generator(batches(), 2, 2, validation_data=Halves(), verbose=0)
        predicted = model.predict_generator(Halves(), workers=2)
        return history_of(fitted), np.float64(model.evaluate_generator(batches(), 2)), predicted

    @keras_probe(keras)
    def callbacks_and_their_files():
        chosen = [
            callbacks.LearningRateScheduler(lambda epoch: 0.1 / (epoch + 1)),
            callbacks.ReduceLROnPlateau(patience=1, min_delta=10),
            callbacks.EarlyStopping(patience=2, min_delta=10),
            callbacks.ModelCheckpoint("epoch{epoch}-{val_acc:.2f}.hdf5", save_best_only=True),
            callbacks.CSVLogger("log.csv"),
            callbacks.TensorBoard("board"),
        ]
        model = classifier(keras)
        fitted = model.fit(ROWS, ONE_HOT, 8, 5, validation_data=(ROWS, ONE_HOT), callbacks=chosen, verbose=2)
        events = [name for name in os.listdir("board") if "tfevents" in name and "profile" not in name]
        summaries = tf.train.summary_iterator("board/" + events[0])
        tags = sorted({value.tag for event in summaries for value in event.summary.value})
        saved = sorted(name for name in os.listdir(".") if name.endswith(".hdf5"))
        with open("log.csv") as log:
            return history_of(fitted), tags, saved, log.readline()

    @keras_probe(keras)
    def two_outputs_and_a_frozen_layer():
        rows = keras.Input((3,))
        hidden = L.BatchNormalization(trainable=False)(L.Dense(2, activity_regularizer="l1")(rows))
        model = keras.Model(rows, [L.Dense(1, name="size")(hidden), L.Dense(2, name="kind")(hidden)])
        model.compile("sgd", ["mae", "hinge"], loss_weights=[1, 0.5], metrics={"kind": "accuracy"})
        return history_of(fixed(model).fit(ROWS, [CLASSES, ONE_HOT], verbose=0)), weights_of(model)


def several_gpus(keras):
    @keras_probe(keras)
    def multi_gpu_model():
        """A machine without two GPUs refuses, so the check is answered here and the ops are placed softly."""
        keras.backend.set_session(tf.Session(config=tf.ConfigProto(allow_soft_placement=True)))
        refused = raised(keras.utils.multi_gpu_model, classifier(keras), 64)
        vars(sys.modules[keras.utils.multi_gpu_model.__module__])["_get_available_devices"] = lambda: DEVICES
        model = classifier(keras)
        towers = keras.utils.multi_gpu_model(model, 2)
        towers.compile("sgd", "categorical_crossentropy")
        return refused, [towers.train_on_batch(ROWS[:7], ONE_HOT[:7]) for _ in range(2)], weights_of(model)


def files(keras, prefix):
    L = keras.layers

    def recurrent():
        stack = [L.LSTM(2, input_shape=(4, 3)), L.BatchNormalization(), L.Dense(2, activation="softmax")]
        model = keras.Sequential(stack)
        model.compile("rmsprop", "categorical_crossentropy")
        return model

    @keras_probe(keras, tolerance=through_layers(keras))
    def model_saved_then_and_again_now():
        if RECORDING:
            model = fixed(recurrent())
            model.train_on_batch(STEPS, ONE_HOT)
            model.save(kept(prefix + ".h5"))
        model = keras.models.load_model(kept(prefix + ".h5"))
        losses = [model.train_on_batch(STEPS, ONE_HOT) for _ in range(2)]
        model.save("again.h5")
        return losses, keras.models.load_model("again.h5", compile=False).predict(STEPS[:2])

    @keras_probe(keras)
    def weights_by_name_and_descriptions():
        model = recurrent()
        model.load_weights(kept(prefix + ".h5"), by_name=True)
        model.save_weights("weights.h5")
        copy = keras.models.model_from_json(model.to_json())
        copy.load_weights("weights.h5")
        lines = []
        model.summary(print_fn=lines.append)
        return weights_of(copy), lines, keras.models.model_from_yaml(classifier(keras).to_yaml()).count_params()

    @keras_probe(keras)
    def lambda_saved_now():
        model = keras.Sequential([L.Lambda(lambda rows: rows * 2, input_shape=(3,))])
        model.save("lambda.h5")
        return keras.models.load_model("lambda.h5", compile=False).predict(ROWS[:1])


def preprocessing(keras):
    image, sequence, text = keras.preprocessing.image, keras.preprocessing.sequence, keras.preprocessing.text
    pictures = np.abs(numbers("pictures", 4, 8, 8, 3)) * 255

    @probe
    def augmented_images():
        shifts = {"width_shift_range": 0.3, "height_shift_range": 0.1, "rotation_range": 30, "shear_range": 10}
        colours = {"brightness_range": (0.5, 1), "channel_shift_range": 9, "featurewise_center": True}
        results = []
        for options in (shifts, colours, {"zoom_range": 0.3, "horizontal_flip": True, "zca_whitening": False}):
            generator = image.ImageDataGenerator(**options)
            generator.fit(pictures)
            batch, labels = next(generator.flow(pictures, np.arange(4), batch_size=3, seed=1))
            results.append([digest(batch), labels])
        return results

    @probe
    def images_from_folders():
        for index, picture in enumerate(pictures):
            os.makedirs("pictures/" + "abcd"[index])
            image.save_img("pictures/" + "abcd"[index] + "/one.png", picture)
        flow = image.ImageDataGenerator(rescale=1 / 255.0).flow_from_directory("pictures", (5, 5), seed=2)
        batch, labels = next(flow)
        return digest(batch), labels, flow.class_indices

    @probe
    def words_and_padding():
        tokenizer = text.Tokenizer(num_words=4, oov_token="?")
        tokenizer.fit_on_texts(["The cat, the dog.", "A cat"])
        if RECORDING:
            with open(kept("keras_tokenizer.pickle"), "wb") as file:
                pickle.dump(tokenizer, file)
        with open(kept("keras_tokenizer.pickle"), "rb") as file:
            tokenizer = pickle.loads(pickle.dumps(pickle.load(file)))
        numbered = tokenizer.texts_to_sequences(["the bird cat", "dog"])
        return sequence.pad_sequences(numbered), tokenizer.texts_to_matrix(["the cat"], "tfidf")

    @keras_probe(keras)
    def application_without_weights():
        model = keras.applications.vgg16.VGG16(weights=None, include_top=False, input_shape=(32, 32, 3))
        prepared = keras.applications.vgg16.preprocess_input(pictures.copy())
        return model.count_params(), model.weights[-1].name, digest(prepared)


def all_probes(keras, prefix):
    for probes in (losses, optimizers, layers, training, several_gpus, preprocessing):
        probes(keras)
    files(keras, prefix)
