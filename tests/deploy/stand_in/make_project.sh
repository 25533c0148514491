#!/bin/sh
# Makes the current folder a project's root as BOINC's make_project leaves it, with stand-in tools.
set -eu
here=$(dirname "$0")
mkdir -p bin download upload tmp_host keys
cp "$here/config.xml" .
printf '<boinc>\n</boinc>\n' > project.xml
touch keys/code_sign_private bin/script_validator bin/script_assimilator
for tool in create_work mariadb update_versions xadd; do
    ln -s "$here/tool.py" "bin/$tool"
done
