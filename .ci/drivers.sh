# Sourced after common.sh by the steps that use another OpenCL driver than PoCL.

# on_intel COMMAND... runs a command with Intel's CPU runtime as the only driver.
on_intel() {
    local runtime
    runtime="$(from_conda intel-opencl-rt ocl-icd)"
    # Only the loader is put on the library path, so that no other library of the system is hidden.
    ln --symbolic --force "$runtime/lib/libOpenCL.so.1" "$scratch"
    LD_LIBRARY_PATH="$scratch" OCL_ICD_VENDORS="$runtime/etc/OpenCL/vendors" "$@"
}

# on_oclgrind COMMAND... runs a command on Oclgrind, a simulated device, and fails if that finds a race or a stray access.
on_oclgrind() {
    # Oclgrind's own wrapper does not work with a library that is loaded at run time, so it is made the only driver.
    mkdir -p "$scratch/vendors"
    find /usr/lib -name liboclgrind-rt-icd.so -print -quit | grep . >"$scratch/vendors/oclgrind.icd" ||
        fail "Oclgrind is not installed: run .ci/install"

    # It crashes when two threads call it at once, so the calls take turns.
    local loader serial="$scratch/libserial_opencl.so"
    loader="$(find /usr/lib -name libOpenCL.so.1 -print -quit)"
    echo "forward! { $(nm --dynamic --defined-only "$loader" | grep -ow 'cl[A-Z][A-Za-z0-9]*') }" >"$scratch/calls.rs"
    OPENCL_CALLS="$scratch/calls.rs" clippy-driver --edition 2024 --crate-type cdylib -D warnings \
        -D clippy::undocumented_unsafe_blocks -o "$serial" .ci/serial_opencl.rs

    # Every context reopens the log, which would empty a file, so the log is a pipe.
    local status=0
    {
        OCL_ICD_VENDORS="$scratch/vendors" OPENCL_DYLIB_PATH="$serial" OCLGRIND_DATA_RACES=1 OCLGRIND_LOG=/dev/fd/3 \
            "$@" 3>&1 >&4 | cat >"$scratch/log"
    } 4>&1 || status=$?

    # Oclgrind succeeds whatever it finds.
    if [[ -s "$scratch/log" ]]; then
        head -n 100 "$scratch/log" >&2
        fail "Oclgrind found faults"
    fi
    return $status
}
