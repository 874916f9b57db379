//! The task macro takes what an ordinary function or expression may hold.

#![deny(non_snake_case, unused_variables, unfulfilled_lint_expectations)]

use cerium::ErrorKind;

use crate::{assert_fails, start};

#[test]
fn a_message_is_any_expression() {
    #[cerium::task(
        check(x.len() > 1, format!("too short at stage {stage:0digits$}")),
        check(stage > 0, String::from("no ") + "stage")
    )]
    fn staged(stage: u32, digits: usize, x: &[u64]) {
        let _ = (stage, digits, x);
    }
    let scheduler = start(1);
    for (stage, len, why) in [(7, 1, "too short at stage 007"), (0, 2, "no stage")] {
        let x = scheduler.buffer(vec![0u64; len]);
        assert_fails(scheduler.spawn(staged(stage, 3, &x)).map(drop), ErrorKind::InvalidArgument, &[why]);
    }
}

#[test]
fn lints_are_allowed_on_a_parameter_or_within_the_body() {
    #[cerium::task(check(N > M, "too small"))]
    fn on_parameters(
        #[allow(non_snake_case)] N: u32,
        #[expect(non_snake_case)] M: u32,
        #[expect(unused_variables)] spare: u32,
    ) -> u32 {
        N - M
    }
    #[cerium::task]
    fn within_body(N: u32, spare: u32) -> u32 {
        #![allow(non_snake_case, unused_variables)]
        N
    }
    let scheduler = start(1);
    assert_eq!(scheduler.spawn(on_parameters(5, 2, 0)).unwrap().join().unwrap(), 3);
    assert_eq!(scheduler.spawn(within_body(5, 0)).unwrap().join().unwrap(), 5);
}
