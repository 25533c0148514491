//! How a process reaches a vendor's driver: through an OpenCL loader, or directly.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::api::{Loaded, Platform, Unloadable};

/// How a process reaches a vendor's platforms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Route {
    /// Through a loader. If `vendor` is given, the environment keeps the loader to that library.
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

    /// The one vendor's library that the route leads to, if it is kept to one.
    pub fn vendor(&self) -> Option<&OsString> {
        match self {
            Route::Loader { vendor, .. } => vendor.as_ref(),
            Route::Direct { vendor } => Some(vendor),
            Route::InProcess => None,
        }
    }

    /// Keeps a child's loader to this route's vendor. ocl-icd accepts a library in
    /// `OCL_ICD_VENDORS`. Khronos's loader expects a folder there and finds none, and so loads only
    /// the library in `OCL_ICD_FILENAMES`.
    pub fn confine(&self, command: &mut Command) {
        if let Some(vendor) = self.vendor() {
            command
                .env("OCL_ICD_VENDORS", vendor)
                .env("OCL_ICD_FILENAMES", vendor);
        }
    }
}

/// The name of the loader that any other program would get. On Windows it is the path of the
/// system's own.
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
