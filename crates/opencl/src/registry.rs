//! Where Windows lists OpenCL drivers: with each display adapter, and under Khronos's own key.

use windows_registry::{HSTRING, LOCAL_MACHINE, Type};
use windows_sys::Win32::Devices::DeviceAndDriverInstallation::{
    CM_GETIDLIST_FILTER_CLASS, CM_GETIDLIST_FILTER_PRESENT, CM_Get_Device_ID_ListW, CR_SUCCESS,
};

const VENDORS: &str = r"SOFTWARE\Khronos\OpenCL\Vendors";
/// The device classes of display adapters, and of the software components that come with them.
const CLASSES: [&str; 2] = [
    "{4d36e968-e325-11ce-bfc1-08002be10318}",
    "{5c4c3332-344d-483c-8739-259e934c9cc8}",
];

/// For each driver, the registry key that lists it and the path of its library.
pub fn drivers() -> Vec<(String, String)> {
    let mut all = Vec::new();
    let mut add = |key: &str, libraries: Vec<String>| {
        all.extend(
            libraries
                .into_iter()
                .map(|library| (format!(r"HKLM\{key}"), library)),
        );
    };
    // The keys of a card that was taken out stay behind, so only present adapters are read.
    for device in CLASSES.into_iter().flat_map(present_devices) {
        for driver in strings(
            &format!(r"SYSTEM\CurrentControlSet\Enum\{device}"),
            "Driver",
        ) {
            let key = format!(r"SYSTEM\CurrentControlSet\Control\Class\{driver}");
            add(&key, strings(&key, "OpenCLDriverName"));
        }
    }
    add(VENDORS, enabled_vendors().unwrap_or_default());
    all
}

/// The instance IDs of the devices of a class that are in the computer now. The registry cannot
/// tell that, so the configuration manager is asked.
fn present_devices(class: &str) -> Vec<String> {
    let (class, mut buffer) = (HSTRING::from(class), vec![0; 1 << 16]);
    let flags = CM_GETIDLIST_FILTER_CLASS | CM_GETIDLIST_FILTER_PRESENT;
    // SAFETY: an `HSTRING` ends with a NUL, and the buffer's true length is given.
    let code = unsafe {
        CM_Get_Device_ID_ListW(
            class.as_ptr(),
            buffer.as_mut_ptr(),
            buffer.len() as u32,
            flags,
        )
    };
    match code {
        CR_SUCCESS => split_at_nuls(&buffer),
        _ => Vec::new(),
    }
}

/// The strings in a buffer that ends each with a NUL, up to the first empty one.
fn split_at_nuls(buffer: &[u16]) -> Vec<String> {
    let parts = buffer
        .split(|&code| code == 0)
        .take_while(|part| !part.is_empty());
    parts.map(String::from_utf16_lossy).collect()
}

/// A value that is one string or several. Unlike `Key::get_multi_string`, this accepts a list
/// whose last NUL an installer left out.
fn strings(key: &str, name: &str) -> Vec<String> {
    match LOCAL_MACHINE.open(key).and_then(|key| key.get_value(name)) {
        Ok(value)
            if matches!(
                value.ty(),
                Type::String | Type::ExpandString | Type::MultiString
            ) =>
        {
            split_at_nuls(value.as_wide())
        }
        _ => Vec::new(),
    }
}

/// Under Khronos's key each value is named after a library, and the DWORD 0 switches it on.
fn enabled_vendors() -> windows_registry::Result<Vec<String>> {
    let key = LOCAL_MACHINE.open(VENDORS)?;
    let enabled = key.values()?.filter(|(_, value)| *value == 0u32.into());
    Ok(enabled.map(|(library, _)| library).collect())
}
