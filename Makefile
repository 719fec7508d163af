# Each target makes the virtual environment if there is none, and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WORKERS ?= 2
PROGRAMS ?= 10000
# Many containers forbid bytecode, and then each process that a test starts would compile the library again.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 LP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest
VALIDATED := --validate-vulkan --validate-spirv -m "(gpu or validated) and not slow" -k "vulkan or cooperative"
# What shows a driver's faults: the conformance suite and the edge cases of arithmetic. They need no PyTorch.
DRIVER_TESTS := -m gpu tests/testing/test_conformance.py tests/ops/test_edge_cases.py tests/ops/test_elementwise.py

.PHONY: demo test test-slow test-gpu test-limits test-vulkan test-mesa26 test-random lint lock api-docs drivers validation-layer
.PHONY: test-tint check-mesa26 check-swiftshader check-wine

demo: $(VENV)/.installed-demo drivers  ## make demo PICTURE=cat.jpg
	$(BIN)/python examples/classify.py $(if $(PICTURE),"$(PICTURE)")

test: $(VENV)/.installed-test drivers
	$(PYTEST) -n $(WORKERS) --dist worksteal -m "not slow" $(ARGS)

test-slow: $(VENV)/.installed-test drivers
	$(PYTEST) -n $(WORKERS) --dist worksteal -m slow $(ARGS)

# For a real GPU. Others may share it, so there are few workers, and one that crashes is not replaced.
test-gpu: $(VENV)/.installed-test drivers
	$(PYTEST) -n auto --dist worksteal -m "gpu and not hazardous" -k "not cpu" $(ARGS) \
		--maxprocesses 4 --max-worker-restart 0

# The least that WebGPU, OpenGL and Vulkan promise, then textures small enough for ordinary tensors to fill many rows.
test-limits: $(VENV)/.installed-test drivers validation-layer
	SHADERGRAD_PORTABLE_LIMITS=1 $(PYTEST) -n $(WORKERS) --dist worksteal -m "gpu and not slow" -k "webgpu or compute" $(ARGS)
	SHADERGRAD_MAX_TEXTURE_SIZE=1024 $(PYTEST) -n $(WORKERS) --dist worksteal -m "gpu and not slow" -k fragment $(ARGS)
	SHADERGRAD_PORTABLE_LIMITS=1 $(PYTEST) -n $(WORKERS) $(VALIDATED) $(ARGS)

# Vulkan under the system's validation layer. Any message from it fails the test.
test-vulkan: $(VENV)/.installed-test drivers validation-layer
	$(PYTEST) -n $(WORKERS) $(VALIDATED) $(ARGS)

# The same on Mesa 26, which has cooperative matrices, under a layer that knows them.
test-mesa26: $(VENV)/.installed-test drivers
	sh .ci/with-mesa26 env $(PYTEST) -n $(WORKERS) $(VALIDATED) $(ARGS)

# Every WGSL program that the tests compile, through the strictest compiler.
test-tint: $(VENV)/.installed-test drivers
	@sh .ci/fetch-dawn >/dev/null
	$(PYTEST) -n $(WORKERS) --validate-wgsl -k webgpu $(ARGS)

check-mesa26: $(VENV)/.installed-test drivers
	sh .ci/with-mesa26 env CI=true $(PYTEST) -n $(WORKERS) $(DRIVER_TESTS) -k "webgpu or vulkan" $(ARGS)

check-swiftshader: $(VENV)/.installed-test
	sh .ci/with-swiftshader env CI=true $(PYTEST) -n $(WORKERS) $(DRIVER_TESTS) -k "webgpu or vulkan" $(ARGS)

# Windows builds of Python and of every dependency: WebGPU on Direct3D 12, OpenGL on WGL, and Vulkan.
check-wine: $(VENV)/.installed-test
	CI=true WGPU_BACKEND_TYPE=D3D12 HOST_PYTHON=$(BIN)/python bash .ci/with-wine -m pytest $(DRIVER_TESTS) -k "not cpu" $(ARGS)

# The long run of random programs on every backend, against NumPy.
test-random: $(VENV)/.installed-test drivers
	$(BIN)/python -m tests.differential --programs $(PROGRAMS) --jobs $(WORKERS) $(ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin what the environment has. To upgrade a package, `pip install --upgrade` it there first.
lock: | $(VENV)/.installed-test
	$(BIN)/python .ci/lock.py

api-docs: $(VENV)/.installed-test
	$(BIN)/python -m tests.project.api_reference

drivers: | $(VENV)/.installed-demo
	@sh .ci/install-drivers $(BIN)/python

validation-layer:
	@! command -v dpkg >/dev/null || dpkg -s vulkan-validationlayers >/dev/null 2>&1 \
		|| sh .ci/apt-install vulkan-validationlayers

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	@touch $@
