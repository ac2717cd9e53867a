PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
DEMO := $(BIN)/python models/capsnet/distributed_train.py --flagfile=models/capsnet/demo.flags

.PHONY: install demo test test-all test-gpu lint bench

install: .venv/with-plot,tf1

# Each target installs the extras that it needs, once.
.venv/with-%: setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

runs/digits:
	$(BIN)/python data/draw_digits.py $@.part && mv $@.part $@

demo: install
	@$(MAKE) --no-print-directory runs/digits
	$(DEMO) --logdir=runs/demo > runs/demo.log
	$(DEMO) --logdir=runs/demo-one-tower --num_gpu=1 --batch_size_per_gpu=32 --max_steps=20 > /dev/null
	$(BIN)/legacy-towers evaluate capsnet --logdir=runs/demo
	$(BIN)/legacy-towers compare runs/demo runs/demo-one-tower --plot=runs/demo.png
	@echo "The run is in runs/demo. runs/demo.png shows it beside one tower on the joined batch."

test: .venv/with-test,plot,captcha,tf1,onnx,tflite
	$(PYTEST) -m "not slow and not gpu"

test-all: .venv/with-test,plot,captcha,tf1,onnx,tflite
	$(PYTEST) -m "not gpu"

test-gpu: .venv/with-test,gpu
	$(BIN)/pytest -m gpu

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(FLAGS)
