//! Where Windows lists OpenCL drivers: with each display adapter, and under Khronos's own key.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Devices::DeviceAndDriverInstallation::{
    CM_GETIDLIST_FILTER_CLASS, CM_GETIDLIST_FILTER_PRESENT, CM_Get_Device_ID_ListW,
};
use windows_sys::Win32::Foundation::ERROR_MORE_DATA;
use windows_sys::Win32::System::Registry::*;

use super::vendors::Listing;

const VENDORS: &str = r"SOFTWARE\Khronos\OpenCL\Vendors";
/// The classes of display adapters, and of the software components that come with them.
const CLASSES: [&str; 2] = [
    "{4d36e968-e325-11ce-bfc1-08002be10318}",
    "{5c4c3332-344d-483c-8739-259e934c9cc8}",
];

pub fn listed() -> Vec<Listing> {
    let mut all = Vec::new();
    // Only adapters that are present: the keys of a card that was taken out stay behind.
    for device in CLASSES.into_iter().flat_map(present) {
        let device = format!(r"SYSTEM\CurrentControlSet\Enum\{}", device.display());
        for driver in strings(&device, "Driver") {
            let key = format!(
                r"SYSTEM\CurrentControlSet\Control\Class\{}",
                driver.display()
            );
            let libraries = strings(&key, "OpenCLDriverName").into_iter();
            all.extend(libraries.map(|library| Listing::new(format!(r"HKLM\{key}"), library)));
        }
    }
    let libraries = enabled_values(VENDORS).into_iter();
    all.extend(libraries.map(|library| Listing::new(format!(r"HKLM\{VENDORS}"), library)));
    all
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// The strings in a buffer that ends each with a NUL.
fn split(buffer: &[u16]) -> Vec<OsString> {
    let parts = buffer
        .split(|&unit| unit == 0)
        .take_while(|part| !part.is_empty());
    parts.map(OsString::from_wide).collect()
}

fn present(class: &str) -> Vec<OsString> {
    let mut buffer = vec![0; 1 << 16];
    let flags = CM_GETIDLIST_FILTER_CLASS | CM_GETIDLIST_FILTER_PRESENT;
    // SAFETY: the filter ends with a NUL, and the buffer's true length is given.
    let code = unsafe {
        CM_Get_Device_ID_ListW(
            wide(class).as_ptr(),
            buffer.as_mut_ptr(),
            buffer.len() as u32,
            flags,
        )
    };
    if code == 0 {
        split(&buffer)
    } else {
        Vec::new()
    }
}

/// A value that is one string or several.
fn strings(key: &str, name: &str) -> Vec<OsString> {
    let mut buffer = vec![0u16; 1 << 13];
    let mut bytes = 2 * buffer.len() as u32;
    // SAFETY: both names end with a NUL, and the buffer's true size is given.
    let code = unsafe {
        RegGetValueW(
            HKEY_LOCAL_MACHINE,
            wide(key).as_ptr(),
            wide(name).as_ptr(),
            RRF_RT_REG_SZ | RRF_RT_REG_MULTI_SZ,
            null_mut(),
            buffer.as_mut_ptr().cast(),
            &mut bytes,
        )
    };
    if code == 0 {
        split(&buffer[..bytes as usize / 2])
    } else {
        Vec::new()
    }
}

/// The names of a key's values that are the number 0, which is how a driver is switched on.
fn enabled_values(key: &str) -> Vec<OsString> {
    let (mut open, mut names) = (null_mut(), Vec::new());
    // SAFETY: the name ends with a NUL.
    if unsafe {
        RegOpenKeyExW(
            HKEY_LOCAL_MACHINE,
            wide(key).as_ptr(),
            0,
            KEY_READ,
            &mut open,
        )
    } != 0
    {
        return names;
    }
    let mut name = vec![0u16; 1 << 14];
    for index in 0..1024 {
        let (mut length, mut kind, mut value, mut size) = (name.len() as u32, 0, 1u32, 4);
        let data = (&raw mut value).cast();
        // SAFETY: the key is open, and both buffers' true sizes are given.
        let code = unsafe {
            RegEnumValueW(
                open,
                index,
                name.as_mut_ptr(),
                &mut length,
                null(),
                &mut kind,
                data,
                &mut size,
            )
        };
        match code {
            0 if kind == REG_DWORD && value == 0 => {
                names.push(OsString::from_wide(&name[..length as usize]));
            }
            0 | ERROR_MORE_DATA => {}
            _ => break,
        }
    }
    // SAFETY: the key is open, and not used again.
    unsafe { RegCloseKey(open) };
    names
}
