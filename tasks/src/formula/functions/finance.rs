//! Annuities. Each function solves present × growth + payment × (1 + rate × early) × (growth − 1) / rate + future = 0
//! for one amount, where growth is (1 + rate) to the power of the periods. `early` is true for payments in advance.

use super::T;
use crate::api::kernel;

/// What a payment of 1 is worth at the end of its period.
#[kernel(crate = crate::api)]
fn worth(rate: T, early: T) -> T {
    if early != 0.0 { 1.0 + rate } else { 1.0 }
}

#[kernel(crate = crate::api)]
pub fn payment(rate: T, periods: T, present: T, future: T, early: T) -> T {
    if rate == 0.0 {
        return (0.0 - present - future) / periods;
    }
    let gain = (periods * rate.ln_1p()).exp_m1();
    (0.0 - present - (present + future) / gain) * rate / worth(rate, early)
}

#[kernel(crate = crate::api)]
pub fn future_value(rate: T, periods: T, each: T, present: T, early: T) -> T {
    let exponent = periods * rate.ln_1p();
    let payments = if rate == 0.0 { periods } else { worth(rate, early) * exponent.exp_m1() / rate };
    0.0 - present * exponent.exp() - each * payments
}

/// The future value of going back in time.
#[kernel(crate = crate::api)]
pub fn present_value(rate: T, periods: T, each: T, future: T, early: T) -> T {
    future_value(rate, -periods, -each, future, early)
}
