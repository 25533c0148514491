//! How a process reaches a vendor's driver: through an OpenCL loader, or directly.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::api::{Loaded, Platform, Unloadable};

/// How a process reaches a vendor's platforms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// Through a loader, which the environment keeps to one vendor's library if there is one.
    Loader {
        loader: OsString,
        vendor: Option<OsString>,
    },
    /// Straight to the vendor's library: on Windows, and where the loader is missing or unfit.
    Direct { vendor: OsString },
    /// Through the system's loader, inside a program that chose to load OpenCL itself. The
    /// settings of that process are its own business, so opening a device changes none.
    InProcess,
}

impl Route {
    /// Loads the route's library into this process.
    pub fn platforms(&self) -> Result<Vec<Platform>, Unloadable> {
        match self {
            Route::Loader { loader, .. } => Loaded::open(loader.as_ref())?.platforms_as_loader(),
            Route::InProcess => Loaded::open(loader_name().as_ref())?.platforms_as_loader(),
            Route::Direct { vendor } => Loaded::open(vendor.as_ref())?.platforms_as_vendor(),
        }
    }

    pub fn vendor(&self) -> Option<&OsString> {
        match self {
            Route::Loader { vendor, .. } => vendor.as_ref(),
            Route::Direct { vendor } => Some(vendor),
            Route::InProcess => None,
        }
    }

    /// Keeps a child's loader to this route's vendor. ocl-icd takes a library in the first
    /// variable; Khronos's loader finds no folder there, and takes the library in the second.
    pub fn confine(&self, command: &mut Command) {
        if let Some(vendor) = self.vendor() {
            command
                .env("OCL_ICD_VENDORS", vendor)
                .env("OCL_ICD_FILENAMES", vendor);
        }
    }
}

/// The loader that any other program here would get. On Windows, the system's own.
pub fn loader_name() -> OsString {
    if cfg!(windows) {
        let root = std::env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
        Path::new(&root).join(r"System32\OpenCL.dll").into()
    } else if cfg!(target_os = "macos") {
        "/System/Library/Frameworks/OpenCL.framework/OpenCL".into()
    } else {
        "libOpenCL.so.1".into()
    }
}
