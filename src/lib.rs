//! A task scheduler for CPU cores and OpenCL GPUs.
