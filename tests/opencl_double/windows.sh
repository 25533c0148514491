#!/bin/bash
# Under Wine: drivers listed in the registry are probed apart, and a task runs on the sound one.
#     tests/opencl_double/windows.sh PULSEFOLD.EXE TASK_FOLDER
# The folder holds a task and its right result. $WINE and $WINEPREFIX come from use_wine.
set -euo pipefail
program=$(realpath "$1") task=$(realpath "$2") here=$(realpath "$(dirname "$0")")

# A prefix of its own, so that no other run ever sees these drivers.
work=$(mktemp -d "$WINEPREFIX-drivers.XXXXXX")
server=$(PATH=$(dirname "$WINE"):$PATH command -v wineserver)
trap 'WINEPREFIX=$work/prefix "$server" -w; rm -rf "$work"' EXIT
cp -al "$WINEPREFIX" "$work/prefix"
cp --remove-destination "$WINEPREFIX"/*.reg "$work/prefix"
export WINEPREFIX=$work/prefix
cd "$work"

{
    echo 'static const char *CALLS[] = {'
    sed -n '/struct _cl_icd_dispatch {/,/clEnqueueNDRangeKernel;/s/.* \(cl[A-Za-z0-9]*\);/"\1",/p' \
        /usr/include/CL/cl_icd.h
    echo '};'
} > calls.h
x86_64-w64-mingw32-gcc -std=gnu17 -shared -I. "$here/windows.c" -o prefix/drive_c/sound.dll
x86_64-w64-mingw32-gcc -std=gnu17 -shared -I. "$here/windows.c" -DCRASH -o prefix/drive_c/broken.dll
cat > vendors.reg <<'REG'
REGEDIT4

[HKEY_LOCAL_MACHINE\SOFTWARE\Khronos\OpenCL\Vendors]
"C:\\broken.dll"=dword:00000000
"C:\\gone.dll"=dword:00000000
"C:\\off.dll"=dword:00000001
"C:\\sound.dll"=dword:00000000
REG
"$WINE" reg import vendors.reg >/dev/null

"$WINE" "$program" devices | tee devices.txt
grep -q 'broken.dll crashed in clGetPlatformIDs' devices.txt
grep -q 'gone.dll, which cannot be loaded' devices.txt
grep -q 'sound.dll .*opened directly' devices.txt
[ "$(grep -c '^Driver' devices.txt)" = 3 ]

cp "$task/workunit.xml" "$task/data" .
"$WINE" "$program" task --backend opencl
cmp result "$task/result"
echo "windows.sh: beside two broken drivers, the sound one gives Linux's result"
