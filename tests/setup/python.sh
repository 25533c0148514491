# The Python module's tests run under pytest, in the environment that base.sh has made.
venv=$PULSEFOLD_TEST_TOOLS/venv
[ -x "$venv/bin/pytest" ] || "$venv/bin/pip" install --quiet pytest
