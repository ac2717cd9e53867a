PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
FETCH := $(BIN)/legacy-towers fetch $(if $(WHEELS),--wheels=$(WHEELS))
DEMO := $(BIN)/python models/capsnet/distributed_train.py --flagfile=models/capsnet/demo.flags

.PHONY: install demo test test-oldest test-all test-gpu lint bench

install: $(VENV)/with-plot,tf1
	$(FETCH)

# Each target installs the extras that it needs, once.
$(VENV)/with-%: setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(PINS)
	touch $@

runs/digits:
	$(BIN)/python data/draw_digits.py $@.part && mv $@.part $@

demo: $(VENV)/with-plot,tf1
	@$(MAKE) --no-print-directory runs/digits
	$(DEMO) --logdir=runs/demo > runs/demo.log
	$(DEMO) --logdir=runs/demo-one-tower --num_gpu=1 --batch_size_per_gpu=32 --max_steps=20 > /dev/null
	$(BIN)/legacy-towers evaluate capsnet --logdir=runs/demo
	$(BIN)/legacy-towers compare runs/demo runs/demo-one-tower --plot=runs/demo.png
	@echo "The run is in runs/demo. runs/demo.png shows it beside one tower on the joined batch."

test: $(VENV)/with-test,plot,captcha,tf1,onnx,tflite,notebook,safetensors
	$(FETCH)
	$(PYTEST) -m "not slow and not gpu"

# TensorFlow 2.15.1 has wheels for Python 3.10 and 3.11 only.
HAS_OLDEST := import sys; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])
OLD_PYTHON = $(shell for p in $(PYTHON) python3.10 python3.11; do $$p -c '$(HAS_OLDEST)' 2> /dev/null && echo $$p && break; done)

test-oldest:
	$(if $(OLD_PYTHON),,$(error TensorFlow 2.15.1 needs Python 3.10 or 3.11: name one with PYTHON=PATH))
	$(MAKE) --no-print-directory test VENV=.venv-oldest PYTHON=$(OLD_PYTHON) PINS=tensorflow==2.15.1

test-all: $(VENV)/with-test,plot,captcha,tf1,onnx,tflite,notebook,safetensors
	$(FETCH)
	$(PYTEST) -m "not gpu"

test-gpu: $(VENV)/with-test,gpu
	$(BIN)/pytest -m gpu

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(FLAGS)
