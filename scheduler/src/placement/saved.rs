//! Keeps the models in the disk cache, as one JSON value. One that is not as expected is ignored whole.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Map, Value, json};

use super::curve::Curve;
use super::model::{BUILD, Link, MOST_TASKS, Models, Record};
use crate::disk_cache::DiskCache;

/// Changes with the layout, and with what the numbers mean.
const VERSION: u32 = 1;
/// An old time counts as no more samples than this, so that new ones soon outvote it.
const WEIGHT: u32 = 2;

/// CPU times hold for one kind of build and one number of workers. Devices are told apart within the entry.
fn key(threads: usize) -> Vec<u8> {
    let (release, architecture) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    format!("cost models {VERSION} {release} {architecture} {} {threads}", cfg!(debug_assertions))
        .into_bytes()
}

/// `opening` is how long the devices took to open, if this process did that.
pub(super) fn save(cache: &DiskCache, threads: usize, models: &Models, opening: Option<f64>) {
    if models.is_changed.swap(false, Relaxed) {
        cache.put(&key(threads), encode(models, opening).to_string().as_bytes());
    }
}

pub(super) fn load(cache: &DiskCache, threads: usize) -> Option<Models> {
    decode(&serde_json::from_slice(&cache.get(&key(threads))?).ok()?)
}

fn encode(models: &Models, opening: Option<f64>) -> Value {
    let curve = |curve: &Curve| {
        let points = curve.points().iter();
        Value::from_iter(points.map(|it| json!([it.size, it.times.median(), it.times.len(), it.width])))
    };
    let link = |name: &str, link: &Link| {
        let transfers = Value::from_iter(link.transfers.as_flattened().iter().map(curve));
        json!([name, transfers, link.round_trip.median(), link.builds.median()])
    };
    let devices = Value::from_iter(models.devices.lock().iter().map(|(name, it)| link(name, &it.lock())));
    let record = |record: &Record| json!([curve(&record.times), record.first_build]);
    let tasks = Map::from_iter(models.tasks.read().iter().map(|(name, model)| {
        (name.clone(), Value::from_iter(model.records.lock().by_label.iter().map(record)))
    }));
    json!({ "opening": opening.or(models.opening), "devices": devices, "tasks": tasks })
}

fn seconds(value: &Value) -> Option<f64> {
    value.as_f64().filter(|seconds| (0.0..1e9).contains(seconds))
}

/// A long build was a compilation, whose result is in the cache by now.
fn build(value: &Value) -> Option<f64> {
    seconds(value).map(|seconds| seconds.min(BUILD))
}

fn decode_curve(points: &Value) -> Option<Curve> {
    let mut curve = Curve::default();
    for point in points.as_array()? {
        let (size, time) = (point[0].as_f64().filter(|size| *size >= 1.0)?, seconds(&point[1])?);
        let width = u16::try_from(point[3].as_u64()?).ok().filter(|width| *width > 0)?;
        (0..point[2].as_u64()?.min(WEIGHT.into())).for_each(|_| curve.add(size, time, width.into()));
    }
    Some(curve)
}

fn decode(saved: &Value) -> Option<Models> {
    let models = Models { opening: seconds(&saved["opening"]), ..Models::default() };
    for device in saved["devices"].as_array()? {
        let (_, link) = models.device(device[0].as_str()?.into());
        let mut link = link.lock();
        for (index, curve) in link.transfers.as_flattened_mut().iter_mut().enumerate() {
            *curve = decode_curve(&device[1][index])?;
        }
        seconds(&device[2]).into_iter().for_each(|time| link.round_trip.add(time));
        build(&device[3]).into_iter().for_each(|time| link.builds.add(time));
    }
    for (name, records) in saved["tasks"].as_object()?.iter().take(MOST_TASKS) {
        let record = |it: &Value| {
            Some(Record { times: decode_curve(&it[0])?, first_build: build(&it[1]), ..Record::default() })
        };
        models.by_key(name).records.lock().by_label =
            records.as_array()?.iter().map(record).collect::<Option<_>>()?;
    }
    Some(models)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> Value {
        json!({
            "opening": 0.25,
            "devices": [["a device", [[[4096.0, 0.5, 2, 1]], [], [], []], 0.125, null]],
            "tasks": { "a::task": [[[[8.0, 0.5, 1, 4], [64.0, 2.0, 2, 4]], null], [[], 0.0625]] },
        })
    }

    #[test]
    fn what_is_loaded_is_saved_again() {
        assert_eq!(encode(&decode(&example()).unwrap(), None), example());
    }

    #[test]
    fn an_impossible_point_spoils_the_entry() {
        for (field, value) in
            [(0, json!(0)), (1, json!(-1)), (1, json!(1e300)), (2, json!("")), (3, json!(0))]
        {
            let mut saved = example();
            saved["tasks"]["a::task"][0][0][0][field] = value;
            assert!(decode(&saved).is_none(), "{saved}");
        }
    }
}
