//! Keeps the models in the disk cache, as one JSON value. One that is not as expected is ignored whole.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Point, is_plausible};
use super::model::{GUESSED_BUILD, MOST_TASKS, Models, PlaceModel};
use crate::disk_cache::DiskCache;

/// Changes with the layout, and with what the numbers mean.
const VERSION: u32 = 2;
/// An old time counts as no more samples than make it believed, so that new ones soon outvote it.
const MOST_SAMPLES: u32 = 2;

#[derive(Serialize, Deserialize)]
struct SavedModels {
    opening: Option<f64>,
    devices: Vec<SavedLink>,
    /// Each with an entry for the CPU and then for each of `devices`.
    tasks: BTreeMap<String, Vec<SavedPlace>>,
}

#[derive(Serialize, Deserialize)]
struct SavedLink {
    description: String,
    transfers: [[Vec<SavedPoint>; 2]; 2],
    round_trip: Option<f64>,
    build: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct SavedPlace {
    times: Vec<SavedPoint>,
    build: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct SavedPoint {
    size: f64,
    seconds: f64,
    samples: u32,
    width: u16,
}

/// CPU times hold for one kind of build and one number of workers. Devices are told apart within the entry.
fn key(threads: usize) -> Vec<u8> {
    let (release, architecture) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    format!("cost models {VERSION} {release} {architecture} {} {threads}", cfg!(debug_assertions))
        .into_bytes()
}

pub(super) fn save(cache: &DiskCache, threads: usize, models: &Models) {
    if models.is_changed.swap(false, Relaxed)
        && let Ok(json) = serde_json::to_vec(&encode(models))
    {
        cache.put(&key(threads), &json);
    }
}

pub(super) fn load(cache: &DiskCache, threads: usize) -> Option<Models> {
    decode(serde_json::from_slice(&cache.get(&key(threads))?).ok()?)
}

fn encode_curve(curve: &Curve) -> Vec<SavedPoint> {
    let encode = |point: &Point| SavedPoint {
        size: point.size,
        seconds: point.seconds(),
        samples: point.times.len(),
        width: point.width as u16,
    };
    curve.points().iter().map(encode).collect()
}

fn encode(models: &Models) -> SavedModels {
    let mut saved =
        SavedModels { opening: *models.opening.lock(), devices: Vec::new(), tasks: BTreeMap::new() };
    for (description, link) in models.devices.lock().iter() {
        let link = link.lock();
        saved.devices.push(SavedLink {
            description: description.clone(),
            transfers: link.transfers.each_ref().map(|curves| curves.each_ref().map(encode_curve)),
            round_trip: link.round_trip.median(),
            build: link.builds.median(),
        });
    }
    for (name, task) in models.tasks.read().iter() {
        let encode =
            |model: &PlaceModel| SavedPlace { times: encode_curve(&model.times), build: model.first_build };
        saved.tasks.insert(name.clone(), task.places.lock().by_label.iter().map(encode).collect());
    }
    saved
}

fn decode_curve(points: &[SavedPoint]) -> Option<Curve> {
    let mut curve = Curve::default();
    for &SavedPoint { size, seconds, samples, width } in points {
        if size < 1.0 || width == 0 || !is_plausible(seconds) {
            return None;
        }
        for _ in 0..samples.min(MOST_SAMPLES) {
            curve.add(size, seconds, width.into());
        }
    }
    Some(curve)
}

fn decode(saved: SavedModels) -> Option<Models> {
    let time = |seconds: Option<f64>| seconds.filter(|&seconds| is_plausible(seconds));
    // A long build was a compilation, whose result is in the cache by now.
    let build_time = |seconds| time(seconds).map(|seconds| seconds.min(GUESSED_BUILD));
    let models = Models { opening: time(saved.opening).into(), ..Models::default() };
    for device in saved.devices {
        let (_, link) = models.device(&device.description);
        let mut link = link.lock();
        for (curve, points) in
            link.transfers.as_flattened_mut().iter_mut().zip(device.transfers.as_flattened())
        {
            *curve = decode_curve(points)?;
        }
        if let Some(seconds) = time(device.round_trip) {
            link.round_trip.add(seconds);
        }
        if let Some(seconds) = build_time(device.build) {
            link.builds.add(seconds);
        }
    }
    for (name, places) in saved.tasks.into_iter().take(MOST_TASKS) {
        let decode = |place: &SavedPlace| {
            Some(PlaceModel {
                times: decode_curve(&place.times)?,
                first_build: build_time(place.build),
                ..PlaceModel::default()
            })
        };
        models.by_key(&name).places.lock().by_label = places.iter().map(decode).collect::<Option<_>>()?;
    }
    Some(models)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn example() -> Value {
        let point = |size: f64, seconds: f64, samples: u32, width: u16| json!({ "size": size, "seconds": seconds, "samples": samples, "width": width });
        json!({
            "opening": 0.25,
            "devices": [{
                "description": "a device",
                "transfers": [[[point(4096.0, 0.5, 2, 1)], []], [[], []]],
                "round_trip": 0.125,
                "build": null,
            }],
            "tasks": { "a::task": [
                { "times": [point(8.0, 0.5, 1, 4), point(64.0, 2.0, 2, 4)], "build": null },
                { "times": [], "build": 0.0625 },
            ] },
        })
    }

    fn read(saved: Value) -> Option<Models> {
        decode(serde_json::from_value(saved).ok()?)
    }

    #[test]
    fn what_is_loaded_is_saved_again() {
        assert_eq!(serde_json::to_value(encode(&read(example()).unwrap())).unwrap(), example());
    }

    #[test]
    fn an_impossible_point_spoils_the_entry() {
        let faults = [
            ("size", json!(0)),
            ("seconds", json!(-1)),
            ("seconds", json!(1e300)),
            ("samples", json!("")),
            ("width", json!(0)),
        ];
        for (field, value) in faults {
            let mut saved = example();
            saved["tasks"]["a::task"][0]["times"][0][field] = value;
            assert!(read(saved).is_none(), "{field}");
        }
    }
}
