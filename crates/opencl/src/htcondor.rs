//! Offering GPUs to HTCondor, and finding those that it has assigned to a job.

use crate::info::Info;
use crate::inventory::{Device, Inventory};

/// The variable in which HTCondor's starter lists a job's GPUs.
const ASSIGNED: &str = "_CONDOR_AssignedGPUs";
/// What it holds for a job that has none, on a machine that has some.
const UNASSIGNED: &str = "10000";

/// The ids of this job's GPUs, such as `OCL1`, `CUDA0` or `GPU-c4a646d7`. `None` outside HTCondor.
pub fn assigned_ids() -> Option<Vec<String>> {
    let list = std::env::var(ASSIGNED).ok()?;
    let ids = list
        .split([',', ' ', '"'])
        .filter(|id| !["", UNASSIGNED].contains(id));
    Some(ids.map(str::to_owned).collect())
}

/// The variables to remove before any driver is loaded. An `OCL` id counts all of a machine's GPUs,
/// and the starter's settings of these would hide some and so change the numbers.
pub fn variables_in_the_way() -> &'static [&'static str] {
    match assigned_ids().is_some_and(|ids| ids.iter().any(|id| id.starts_with("OCL"))) {
        true => &["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"],
        false => &[],
    }
}

/// The usable GPUs with these ids, the best first, or why there is none.
pub fn assigned<'a>(inventory: &'a Inventory, ids: &[String]) -> Result<Vec<&'a Device>, String> {
    if ids.is_empty() {
        return Err("HTCondor assigned no GPU to this job".into());
    }
    let all = numbered(inventory);
    let is_named = |id: &String, place: usize, info: &Info| {
        let uuid = id.strip_prefix("GPU-").or(id.strip_prefix("MIG-"));
        let own = info.uuid.as_ref();
        *id == format!("OCL{place}") || uuid.zip(own).is_some_and(|(id, own)| own.starts_with(id))
    };
    let named = (all.iter().enumerate())
        .filter(|(place, device)| ids.iter().any(|id| is_named(id, *place, &device.info)));
    let mut ours: Vec<&Device> = named.map(|(_, device)| *device).collect();
    if ours.is_empty() && !ids[0].starts_with("OCL") {
        // Such ids are CUDA's or HIP's, and the starter has had their drivers hide all other cards.
        let is_hips = std::env::var_os("ROCR_VISIBLE_DEVICES").is_some();
        let is_theirs = |device: &&Device| match device.gpu_type().as_deref() {
            // An NVIDIA card with a UUID would have been found by it.
            Some("NVIDIA") => ids[0].starts_with("CUDA") || device.info.uuid.is_none(),
            Some("ATI") => is_hips,
            _ => false,
        };
        ours = all.into_iter().filter(is_theirs).collect();
        if ours.len() > ids.len() {
            ours.clear();
        }
    }
    let mut usable = inventory.gpus();
    usable.retain(|device| ours.contains(device));
    match usable.is_empty() {
        true => Err(format!(
            "{}, which HTCondor assigned, is missing or unusable. {}",
            ids.join(", "),
            inventory.explain()
        )),
        false => Ok(usable),
    }
}

/// Every GPU, usable or not, in the order of HTCondor's `OCL` numbers.
fn numbered(inventory: &Inventory) -> Vec<&Device> {
    let platforms = inventory.in_loader_order().into_iter();
    let devices = platforms.flat_map(|platform| &platform.devices);
    devices.filter(|device| device.info.is_gpu()).collect()
}

/// The ClassAd that `condor_gpu_discovery -opencl -extra` prints, with each `DeviceUuid` that is
/// known, as that tool gives it for CUDA.
///
/// GPUs are numbered as the loader lists them. One that cannot be used is left out, and its number
/// is skipped. Attributes that all GPUs share are given once, under `Common`.
pub fn class_ad(inventory: &Inventory) -> String {
    let gpus: Vec<_> = (numbered(inventory).into_iter().enumerate())
        .filter(|(_, device)| device.problem.is_none())
        .map(|(index, device)| (format!("OCL{index}"), attributes(&device.info)))
        .collect();
    let Some((_, first)) = gpus.first() else {
        return "DetectedGPUs=0\n".into();
    };
    let is_common = |attribute: &&String| gpus.iter().all(|(_, all)| all.contains(attribute));
    let ids: Vec<_> = gpus.iter().map(|(id, _)| id.as_str()).collect();
    let mut ad = format!("DetectedGPUs=\"{}\"\n", ids.join(", "));
    let common: String = first.iter().filter(is_common).cloned().collect();
    if !common.is_empty() {
        ad += &format!("Common=[ {common}]\n");
    }
    for (id, all) in &gpus {
        let own: String = all
            .iter()
            .filter(|attribute| !is_common(attribute))
            .cloned()
            .collect();
        ad += &format!("{id}=[ id=\"{id}\"; {own}]\n");
    }
    ad
}

fn attributes(info: &Info) -> Vec<String> {
    // Old and new ClassAds disagree on what a backslash means, so characters that would need one
    // are replaced.
    let name = info.name.replace('"', "'").replace('\\', "/");
    let mut all = vec![
        format!("ClockMhz={}; ", info.clock_mhz),
        format!("ComputeUnits={}; ", info.compute_units),
        format!("DeviceName=\"{name}\"; "),
        format!("ECCEnabled={}; ", info.ecc),
        format!(
            "GlobalMemoryMb={}; ",
            info.global_memory.saturating_add(1 << 19) >> 20
        ),
        format!("OpenCLVersion={}.{}; ", info.opencl.0, info.opencl.1),
    ];
    // HTCondor's starter tells NVIDIA's driver by this which cards a job may see.
    all.extend((info.uuid.iter()).map(|uuid| format!("DeviceUuid=\"{uuid}\"; ")));
    all.sort();
    all
}
