//! Stands in for the OpenCL library, and lets one thread at a time into it. OpenCL's calls must be thread-safe,
//! but Oclgrind's are not. The file that `OPENCL_CALLS` names holds `forward!` with the names of the calls.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

static TURN: Mutex<()> = Mutex::new(());

macro_rules! forward {
    ($($name:ident)*) => {$(
        // The longest call takes 14 arguments, and each is an integer or a pointer.
        forward!($name: a b c d e f g h i j k l m n);
    )*};
    ($name:ident: $($word:ident)*) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($word: usize),*) -> usize {
            let _turn = TURN.lock();
            // SAFETY: on 64-bit Linux each such argument fills one word, and a callee ignores spare words.
            unsafe {
                let library = dlopen(c"libOpenCL.so.1".as_ptr(), RTLD_NOW);
                let call = dlsym(library, concat!(stringify!($name), "\0").as_ptr().cast());
                let call: Option<unsafe extern "C" fn($($word: usize),*) -> usize> = std::mem::transmute(call);
                call.expect("the OpenCL library lacks a call")($($word),*)
            }
        }
    };
}

include!(env!("OPENCL_CALLS"));
