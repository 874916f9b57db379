//! Data ten times the size of a device's budget: pinned memory, views, prefetch, eviction and a timeout.
//!
//! It uses any OpenCL device, and the CPU workers if there is none.

use std::time::Duration;

use cerium::On;
use cerium::opencl::Devices;
use cerium::polynomial::polynomial;

const BUDGET: usize = 8 << 20;
/// Input and output together are ten budgets.
const VALUES: usize = 5 * BUDGET / size_of::<f32>();
const BLOCK: usize = VALUES / 40;

fn main() -> cerium::Result<()> {
    let scheduler = cerium::builder().opencl(Devices::Best).device_memory(BUDGET).start()?;
    let on = if scheduler.devices().is_empty() { On::Cpu } else { On::Device };
    let (input, output) = (scheduler.pinned::<f32>(VALUES)?, scheduler.pinned::<f32>(VALUES)?);
    input.overwrite()?.iter_mut().zip((0..100u8).cycle()).for_each(|(x, value)| *x = value.into());

    for (from, to) in input.chunks(BLOCK)?.zip(output.chunks(BLOCK)?) {
        scheduler.spawn(polynomial(from, to).on(on))?;
        // Each result starts for home at once, so that evicting it later costs nothing.
        scheduler.prefetch(to, On::Cpu)?;
    }
    let result = output.to_vec_async()?;
    while !result.wait_timeout(Duration::from_millis(100))? {
        println!("{} MiB uploaded so far", scheduler.counters().uploaded_bytes >> 20);
    }

    let expected = (0..100u16).cycle().map(|x| f32::from((x + 2) * (x + 2) + 1));
    assert!(result.join()?.into_iter().eq(expected.take(VALUES)), "the result is wrong");
    let counters = scheduler.counters();
    println!(
        "{} evictions; at most {} of {BUDGET} bytes in use",
        counters.evictions, counters.peak_device_bytes
    );
    assert!(counters.peak_device_bytes as usize <= BUDGET, "the budget was exceeded");
    Ok(())
}
