//! The built-in tasks of Cerium.
