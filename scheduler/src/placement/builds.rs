//! What placement knows of the kernels that are being built.
//!
//! A task that the CPU can do sooner than a compiler does not wait for its kernel. While any such build is under way,
//! every other task that comes by has its kernel built too, and none moves. So the tasks of a loop move together.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;

use super::Placement;
use super::booking::Booking;
use super::curve::class_of;
use super::model::{Label, LinkModel, TaskModel};

/// What a call does about a kernel that its device has not built.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfUnbuilt {
    Waits,
    /// It has the build started, and is placed again.
    Leaves,
    /// It does that even if the kernel turns out to be there.
    OnlyAsks,
}

/// A build that no task waits for. It counts as under way until it is dropped.
pub(crate) struct BackgroundBuild {
    under_way: Arc<AtomicU32>,
    model: Arc<TaskModel>,
    label: Label,
    link: Arc<Mutex<LinkModel>>,
    began: Instant,
}

impl BackgroundBuild {
    /// Notes that the compiler has finished.
    pub fn end(self) {
        note_build(&self.model, self.label, &self.link, self.began.elapsed().as_secs_f64());
    }
}

impl Drop for BackgroundBuild {
    fn drop(&mut self) {
        self.under_way.fetch_sub(1, Relaxed);
    }
}

fn note_build(task: &TaskModel, label: Label, link: &Mutex<LinkModel>, seconds: f64) {
    let mut models = task.places.lock();
    let model = models.at(label);
    if model.next_build.replace(seconds).is_none() {
        (model.first_build, model.next_build) = (Some(seconds), Some(0.0));
        drop(models);
        link.lock().builds.add(seconds);
    }
}

impl Booking {
    /// Notes that the task's kernel has been building since `since`, unless that was known.
    pub fn note_building(&mut self, since: Instant) {
        self.building_since.get_or_insert(since);
    }

    /// Notes that the task's kernel has been asked for, and that the task leaves without running it.
    pub fn note_asked(&self) {
        self.with_model(|model| {
            let class = model.class(self.size);
            (class.is_built, class.is_asked) = (false, true);
        });
    }

    /// Whether the task probably needs the very kernel that is being built for another.
    pub fn awaits_same_build_as(&self, other: &Self) -> bool {
        !self.is_built
            && self.if_unbuilt == IfUnbuilt::Waits
            && Arc::ptr_eq(&self.model, &other.model)
            && class_of(self.size) == class_of(other.size)
    }
}

impl Placement {
    /// Counts the build of a task's kernel as under way in the background.
    pub fn begin_background_build(&self, booking: &Booking) -> BackgroundBuild {
        let place = self.place(booking.device);
        if place.background_builds.fetch_add(1, Relaxed) == 0 {
            // The small tasks of the same loop are to come by too.
            self.shortcut.clear();
        }
        BackgroundBuild {
            under_way: place.background_builds.clone(),
            model: booking.model.clone(),
            label: place.label,
            link: place.link.clone(),
            began: Instant::now(),
        }
    }

    /// Notes that a device has prepared a task, in a call that `began` then, and so has built its kernel.
    pub fn note_prepared(&self, booking: &Booking, began: Instant) {
        if booking.is_built {
            return;
        }
        let is_news = booking.with_model(|model| {
            let class = model.class(booking.size);
            !std::mem::replace(&mut class.is_built, true) && !class.is_asked
        });
        if is_news {
            let (place, since) = (self.place(booking.device), booking.building_since.unwrap_or(began));
            note_build(&booking.model, place.label, &place.link, since.elapsed().as_secs_f64());
        }
    }
}
