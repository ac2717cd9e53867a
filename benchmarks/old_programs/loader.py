"""Batches for grounding captions in images, built in plain Python: padded words and letters, and anchors' targets.

It means the same in Python 2 and 3. A step is one pass over the examples, and reports the sum of its batches.
"""

import math
import random

import metrics
import numpy as np

EXAMPLES = 3200
BATCH = 32
WORD_LETTERS = 8
LETTERS = "abcdefghijklmnopqrstuvwxyz"
ANCHORS = [[x / 3.0, y / 3.0, (x + 1) / 3.0, (y + 1) / 3.0] for x in range(3) for y in range(3)]


def make_examples():
    words = ["".join(random.choice(LETTERS) for _ in range(random.randint(2, 10))) for _ in range(3000)]
    examples = []
    for _ in range(EXAMPLES):
        corners = [(random.randint(0, 300), random.randint(0, 200)) for _ in range(random.randint(1, 4))]
        boxes = [[x, y, x + random.randint(40, 300), y + random.randint(40, 250)] for x, y in corners]
        caption = " ".join(random.choice(words) for _ in range(random.randint(5, 25)))
        examples.append({"caption": caption.capitalize(), "size": (640, 480), "boxes": boxes})
    return examples, words[:2500]


def overlap(first, second):
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    return width * height / (sum(areas) - width * height)


class Loader:
    def __init__(self, examples, words):
        self.examples = examples
        self.word_ids = {word: number + 2 for number, word in enumerate(words)}
        self.letter_ids = {letter: number + 1 for number, letter in enumerate(LETTERS)}

    def text(self, batch):
        captions = [example["caption"].lower().split() for example in batch]
        lengths = np.array([len(caption) for caption in captions], dtype=np.int32)
        words = np.zeros((len(batch), np.max(lengths)), dtype=np.int32)
        letters = np.zeros(words.shape + (WORD_LETTERS,), dtype=np.int32)
        for i in range(len(captions)):
            for j, word in enumerate(captions[i]):
                is_known = word in self.word_ids and random.random() > 0.1
                words[i][j] = self.word_ids[word] if is_known else 1
                for k in range(min(len(word), WORD_LETTERS)):
                    letters[i, j, k] = self.letter_ids[word[k]]
        return words, letters, lengths

    def targets(self, example):
        width, height = example["size"]
        targets = np.zeros((len(ANCHORS), 3), dtype=np.float32)
        for left, top, right, bottom in example["boxes"]:
            box = [float(left) / width, float(top) / height, float(right) / width, float(bottom) / height]
            overlaps = [overlap(box, anchor) for anchor in ANCHORS]
            best = int(np.argmax(overlaps))
            anchor = ANCHORS[best]
            scale = math.log((box[2] - box[0]) / (anchor[2] - anchor[0]))
            targets[best] = [overlaps[best], (box[0] + box[2]) / 2 - anchor[0], scale]
        return targets

    def batches(self):
        order = list(range(len(self.examples)))
        random.shuffle(order)
        for start in range(0, len(order), BATCH):
            batch = [self.examples[index] for index in order[start : start + BATCH]]
            batch.sort(key=lambda example: len(example["caption"]))
            words, letters, lengths = self.text(batch)
            targets = np.stack([self.targets(example) for example in batch])
            yield {"words": words, "letters": letters, "lengths": lengths, "targets": targets}


def main():
    random.seed(0)
    loader = Loader(*make_examples())
    while True:
        metrics.log(sum(np.sum(array, dtype=np.float64) for batch in loader.batches() for array in batch.values()))


if __name__ == "__main__":
    main()
