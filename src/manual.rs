//! Has the tests compile and run the code in the manual.

macro_rules! pages {
    ($($name:ident: $path:literal $(needs $($feature:literal)+)?,)*) => {$(
        $(#[cfg(all($(feature = $feature),+))])?
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md" needs "formula",
    tracing: "../docs/tracing.md",
    data: "../docs/data.md",
    embedding: "../docs/embedding.md",
    failure: "../docs/failure.md",
    graphs: "../docs/graphs.md",
    tasks: "../docs/tasks.md",
    kernels: "../docs/kernels.md",
    opencl_troubleshooting: "../docs/opencl-troubleshooting.md",
    dot: "../docs/dot.md" needs "dot",
    fft: "../docs/fft.md" needs "fft",
    morphology: "../docs/morphology.md" needs "morphology",
    formulas: "../docs/formulas.md" needs "formula",
    placement: "../docs/placement.md" needs "polynomial",
    streaming: "../docs/streaming.md" needs "polynomial" "stream",
}
