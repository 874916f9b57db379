//! NVRTC reads our OpenCL C. This needs no GPU.

use std::io::Write;
use std::path::Path;

use cerium::cuda::__ptx;
use cerium::opencl::Source;

use crate::{KERNELS, common};

/// `None` if the test must be skipped.
fn ptx_of(text: impl Into<Source>) -> Option<Result<String, String>> {
    let outcome = __ptx(&text.into().expand().unwrap());
    outcome.as_ref().err().filter(|why| why.starts_with("NVRTC")).map_or(Some(()), |why| {
        assert!(std::env::var_os("CERIUM_SOURCES").is_none(), "CERIUM_SOURCES is set, and {why}");
        common::skip(why);
        None
    })?;
    Some(outcome)
}

#[test]
fn the_contracts_kernels_and_those_for_cuda_alone_compile() {
    for (text, kernel) in [
        (KERNELS, "reverse_groups"),
        ("kernel void early() { CERIUM_AWAIT_PREDECESSOR; }", "early"),
        (include_str!("../../workers/src/cuda/condition.cu"), "condition"),
        (include_str!("../../examples/cholesky/cuda.cl"), "to_rows"),
    ] {
        let Some(ptx) = ptx_of(text) else { return };
        assert!(ptx.unwrap().contains(&format!(".entry {kernel}(")));
    }
}

#[test]
fn what_cpp_would_misread_does_not_compile() {
    let literal = "kernel void probe(SLICE(float2, x)) {\n AT(x, 0) = (float2)(1.0f, 2.0f); }";
    let group = "kernel __attribute__((reqd_work_group_size(4, 2, 1))) void probe() {}";
    let others = [
        ("kernel void probe() { local float all[4]; local float *row; row = all; }", "CERIUM_IN_LOCAL"),
        ("kernel void probe() { constant float *row; }", "source(1)"),
        ("kernel void probe(global uint *x, ushort a) { *x = upsample(a, a); }", "source(1)"),
    ];
    for (text, place) in [(literal, "source(2)"), (group, "source(1)")].into_iter().chain(others) {
        let Some(outcome) = ptx_of(text) else { return };
        let log = outcome.unwrap_err();
        assert!(log.contains(place), "{log}");
    }
}

#[test]
fn local_arrays_are_shared_and_contraction_follows_the_pragma() {
    let text = "kernel void probe(SLICE(float, x)) {
        local float all[64];
        all[get_local_id(0)] = AT(x, 0) * AT(x, 1) + AT(x, 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        AT(x, 3) = all[7];
    }";
    let Some(contracted) = ptx_of(text).map(Result::unwrap) else { return };
    let exact = ptx_of(format!("#pragma OPENCL FP_CONTRACT OFF\n{text}")).unwrap().unwrap();
    assert!(contracted.contains("st.shared") && contracted.contains("fma.rn"), "{contracted}");
    assert!(exact.contains("mul.rn") && !exact.contains("fma"), "{exact}");
}

/// `.ci/cuda` has PoCL leave there the source of each program that the built-in tasks and the examples build.
#[test]
fn the_sources_in_a_folder_compile() {
    let Some(folder) = std::env::var_os("CERIUM_SOURCES") else {
        // The harness would hide an `eprintln!`.
        return writeln!(std::io::stderr(), "skipped: CERIUM_SOURCES names no folder").unwrap();
    };
    let files = Vec::from_iter(Path::new(&folder).read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!files.is_empty());
    let wrong = files.iter().filter_map(|file| {
        Some(format!("{}: {}", file.display(), __ptx(&std::fs::read_to_string(file).unwrap()).err()?))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}
