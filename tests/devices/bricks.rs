//! Bricks in a device's memory.

use cerium::{BrickView, Call, Mode, On, Parameter, Task};

use crate::common_bricks::{self, Choice, stir_at_random};
use crate::simulated::{Device, Kernel};
use crate::{AMPLE, counting, end, on, start};

fn stir<'a>(from: BrickView<'a, u32>, to: BrickView<'a, u32>) -> Call<'a> {
    let kernel = Kernel::new(|_, data| {
        let (from, to) = data.split_at_mut(1);
        common_bricks::stir(&from[0], &mut to[0]);
        Ok(())
    });
    let task = Task::builder("stir")
        .parameter(Parameter::brick::<u32>("from", Mode::Read))
        .parameter(Parameter::brick::<u32>("to", Mode::Write))
        .implementation(kernel)
        .cpu(|args| {
            common_bricks::stir(args.brick(0).rows().flatten(), args.brick_mut(1).rows_mut().flatten());
            Ok(())
        });
    task.build().unwrap().call().reads(from).writes(to)
}

#[test]
fn random_bricks_on_any_mix_of_workers_give_what_a_serial_run_does() {
    for seed in 0..30 {
        // The smaller budget holds two of the largest grids and no more, and a block for each brick.
        let budget = if seed % 3 == 0 { AMPLE } else { 2 * 4 * 7 * 7 * 7 };
        let mut devices = [Device::new(budget), Device::new(budget)];
        (devices[0].seed, devices[1].lends) = (seed, seed % 5 == 0);
        let scheduler = start(&devices);
        stir_at_random(&scheduler, seed, 40, |from, to, random| {
            let place = [On::Cpu, on(0), on(0), on(1)][random.usize(..4)];
            scheduler.spawn(stir(from, to).on(place)).unwrap();
        });
        end(&scheduler, &devices);
    }
}

#[test]
fn only_the_cells_of_a_brick_are_moved() {
    let (sides, mut random) = ([8, 6, 5], fastrand::Rng::with_seed(1));
    for budget in [AMPLE, 2000].repeat(10) {
        let devices = [Device::new(budget)];
        let scheduler = start(&devices);
        let (source, target) = (counting(&scheduler, 240), counting(&scheduler, 240));
        let (from, to) = (Choice::random(&mut random, sides, 1), Choice::random(&mut random, sides, 0));
        scheduler.spawn(stir(from.of(&source), to.of(&target)).on(On::Device)).unwrap();
        target.read().unwrap();
        let [read, written] =
            [from, to].map(|it| 4 * std::collections::BTreeSet::from_iter(it.cells()).len() as u64);
        let counters = scheduler.counters();
        assert_eq!((counters.uploaded_bytes, counters.downloaded_bytes), (read + written, written));
        end(&scheduler, &devices);
    }
}

#[test]
fn a_periodic_grid_of_several_budgets_goes_through_by_bricks() {
    const SIDE: usize = 16;
    const BUDGET: usize = 6 << 10;
    for [width, height, depth] in [[SIDE, SIDE, 1], [4, 4, 2], [SIDE, 4, 2]] {
        let devices = [Device::new(BUDGET)];
        let scheduler = start(&devices);
        let [on_cpu, on_device] = [On::Cpu, On::Device].map(|place| {
            let grids = [(); 2].map(|()| counting(&scheduler, SIDE.pow(3) as u32));
            for (from, to) in [(&grids[0], &grids[1]), (&grids[1], &grids[0])] {
                let [from, to] =
                    [from, to].map(|it| it.grid(SIDE, SIDE).unwrap().bricks(width, height, depth).unwrap());
                let calls = from.zip(to).map(|(from, to)| stir(from.periodic_halo(1, 1, 1).unwrap(), to));
                scheduler.spawn_all(calls.map(|call| call.on(place))).unwrap();
            }
            grids[0].to_vec().unwrap()
        });
        assert!(on_cpu == on_device && scheduler.counters().evictions > 0);
        end(&scheduler, &devices);
    }
}
