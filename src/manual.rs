//! Has the tests compile and run the code in the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    tracing: "../docs/tracing.md",
    data: "../docs/data.md",
    embedding: "../docs/embedding.md",
    failure: "../docs/failure.md",
    graphs: "../docs/graphs.md",
    tasks: "../docs/tasks.md",
    kernels: "../docs/kernels.md",
    opencl_troubleshooting: "../docs/opencl-troubleshooting.md",
    dot: "../docs/dot.md",
    fft: "../docs/fft.md",
    morphology: "../docs/morphology.md",
    formulas: "../docs/formulas.md",
    placement: "../docs/placement.md",
    streaming: "../docs/streaming.md",
}
