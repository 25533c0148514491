# Chromium, and Playwright to drive it, for the tests of report.html. base.sh has made the venv.
command -v chromium >/dev/null || apt_install chromium fonts-dejavu-core

venv=$PULSEFOLD_TEST_TOOLS/venv
[ -x "$venv/bin/playwright" ] || "$venv/bin/pip" install --quiet playwright
