# ONNX Runtime has no build for a later Python.
PYTHON ?= python$(shell cat .python-version)
# The public data sets, for training and the benchmarks. docs/model-card.md lists them.
DATA ?= ../shared/data
BENCH ?= throughput
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

.PRECIOUS: .venv/%.done
.PHONY: demo test lint stack chaos bench schemas

demo: .venv/base.done
	@$(BIN)/rdvi wiki import examples/notes.jsonl --lang zh --store .stack/examples.db
	@$(BIN)/rdvi label examples/comments.jsonl --news examples/news.jsonl \
		--wiki .stack/examples.db > .stack/example-labels.jsonl
	@$(BIN)/python examples/table.py < .stack/example-labels.jsonl

# Many tests wait for a server, so two run at a time.
test: .venv/dev.done
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for model in model_repo/*/1/model.py; do $(BIN)/mypy $$model || exit; done
	$(BIN)/lint-imports

stack: .venv/stack.done
	@exec $(BIN)/python -m scripts.stack

chaos: .venv/stack.done
	@exec $(BIN)/python -m scripts.chaos $(ARGS)

bench: .venv/dev.done
	@DATA="$(DATA)" $(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

# The bundle is build/LANGUAGE/bundle, which is never overwritten. Run it again to resume.
bundle-%: .venv/train.done
	test -f build/$*/ranker/manifest.json || $(BIN)/rdvi train ranker \
		"$(DATA)/wikipedia/$*.jsonl.gz" --preset $* --out build/$*/ranker
	test -f build/$*/wiki.db || $(BIN)/rdvi wiki import "$(DATA)/wikipedia/$*.jsonl.gz" \
		--lang $* --model build/$*/ranker --store build/$*/wiki.db --vector-seconds 0
	$(BIN)/rdvi train detector --data "$(DATA)" --preset $* --ranker build/$*/ranker \
		--wiki build/$*/wiki.db --work build/$*/work --out build/$*/bundle $(ARGS)

schemas: .venv/base.done
	$(BIN)/python -m scripts.schemas
	$(BIN)/python -m scripts.configuration

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base.done: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

# One for each extra.
.venv/%.done: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e ".[$*]"
	@touch $@
