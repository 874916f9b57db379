//! Generic tasks, helpers and structs.

use cerium::kernel::Float;
use cerium::{Data, Number, On, Out, Reduce, Sum};

use crate::{agreed, common};

mod library {
    use cerium::Number;

    #[cerium::kernel]
    pub struct Line<T> {
        slope: T,
        offset: T,
    }

    #[cerium::kernel]
    impl<T: Number> Line<T> {
        pub fn new(slope: T) -> Self {
            Self { slope, offset: T::ONE }
        }

        pub fn at(&self, x: T) -> T {
            self.slope * x + self.offset
        }
    }

    #[cerium::kernel]
    pub fn total<T: Number, const N: usize>(values: &[T; N]) -> T {
        values.iter().sum::<T>() + N.cast::<T>()
    }
}

#[cerium::task(over(rows, out), kernel)]
fn project<T: Number, const N: usize>(slope: T, rows: &[[T; N]], mut out: Out<T>) {
    for (out, row) in out.iter_mut().zip(rows) {
        *out = library::Line::new(slope).at(library::total(row)) + 1.5f32.cast::<T>();
    }
}

#[cerium::task(over(values), kernel)]
fn length<T: Float>(values: &[T], mut total: Reduce<T, Sum>) {
    values.iter().for_each(|value| total[0] += value.abs());
}

#[test]
fn each_instance_has_its_own_name_program_and_needs() {
    let Some(scheduler) = common::opencl_without_fp64() else { return };
    let (integers, singles) =
        (scheduler.buffer(vec![[1i16, 2]; 50]), scheduler.buffer(vec![[0.5f32; 3]; 50]));
    assert_eq!(agreed(&scheduler, &[0; 50], |out, run| run(project(3, &integers, out))), [17; 50]);
    assert_eq!(agreed(&scheduler, &[0.0; 50], |out, run| run(project(2.0, &singles, out))), [11.5; 50]);
    assert_eq!(project(3, &integers, &scheduler.zeros(50).unwrap()).name(), "project<i16, 2>");

    let (doubles, total) = (scheduler.buffer(vec![-1.0f64; 4]), scheduler.zeros(1).unwrap());
    let error =
        scheduler.spawn(length(&doubles, &total).on(On::Device)).and_then(|task| task.wait()).unwrap_err();
    assert!(error.to_string().contains("fp64"), "{error}");
}

#[cerium::task]
fn pick<T: Data, const AT: usize>(values: &[T]) -> T {
    values[AT]
}

#[test]
fn a_generic_task_needs_no_kernel() {
    let scheduler = cerium::builder().threads(1).start().unwrap();
    let (bytes, floats) = (scheduler.buffer(vec![4u8, 5]), scheduler.buffer(vec![0.5f32]));
    assert_eq!(scheduler.spawn(pick::<_, 0>(&bytes)).unwrap().join().unwrap(), 4);
    assert_eq!(scheduler.spawn(pick::<_, 1>(&bytes)).unwrap().join().unwrap(), 5);
    assert_eq!(scheduler.spawn(pick::<_, 0>(&floats)).unwrap().join().unwrap(), 0.5);
}
