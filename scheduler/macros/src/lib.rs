//! The task macros of Cerium.
