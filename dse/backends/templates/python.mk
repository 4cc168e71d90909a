# PYTHON is an interpreter that has dse; by default the one that wrote this project.
# Paths reach the shell as variables, never as text, so any character in them is safe.
export PYTHON
export THIS_FILE := $(MAKEFILE_LIST)
ENTER = cd -- "$$(dirname -- "$${THIS_FILE\# }")" && mkdir -p build && \
    { [ -n "$$PYTHON" ] || { PYTHON=$$(cat .python 2>/dev/null) && [ -x "$$PYTHON" ]; } || PYTHON=python3; }
