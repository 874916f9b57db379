//! The core of Cerium.
