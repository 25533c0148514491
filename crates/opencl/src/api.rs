//! The table of OpenCL 1.0 calls, filled from a loader or from one vendor's library.
//!
//! Constants and error names come from opencl3. Its wrappers are not used, because they need a
//! loader and bind it for the life of the process, a loader on Windows cannot be kept to one
//! vendor, and they panic in `Drop` after a driver reset.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Mutex;

use libloading::Library;
use opencl3::error_codes::{CL_DEVICE_NOT_FOUND, CL_PLATFORM_NOT_FOUND_KHR, error_text};

/// The most platforms or devices taken from one driver. A larger count is garbage from a driver
/// that never set it.
const MOST_LISTED: usize = 64;

/// Held while drivers are loaded, listed and asked for a context. Some loaders and drivers set
/// themselves up in their first call, and are not safe for threads until it has returned.
pub static STARTING: Mutex<()> = Mutex::new(());

/// Any OpenCL object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

// SAFETY: OpenCL objects belong to no thread. The calls that change one (setting a kernel's
// arguments, enqueueing) are made under a lock or through `&mut`.
unsafe impl Send for Handle {}
// SAFETY: a shared handle is only copied, and the calls that change its object are serialised as
// described for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Handle = Handle(null_mut());

    pub fn address(self) -> isize {
        self.0 as isize
    }
}

/// A call that failed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{call} gave {code} ({})", error_text(*code))]
pub struct Failed {
    pub call: &'static str,
    pub code: i32,
}

/// Turns the status that `call` returned into a result.
pub fn check(call: &'static str, code: i32) -> Result<(), Failed> {
    if code == 0 {
        Ok(())
    } else {
        Err(Failed { call, code })
    }
}

/// Runs a call that returns an object and leaves its status in its last parameter.
pub fn create(call: &'static str, make: impl FnOnce(*mut i32) -> Handle) -> Result<Handle, Failed> {
    let mut code = 0;
    let handle = make(&mut code);
    check(call, code)?;
    if handle == Handle::NULL {
        let code = opencl3::error_codes::CL_OUT_OF_HOST_MEMORY;
        return Err(Failed { call, code });
    }
    Ok(handle)
}

/// Runs a query for one number.
pub fn number<T: bytemuck::Pod>(
    call: &'static str,
    query: impl FnOnce(usize, *mut c_void, *mut usize) -> i32,
) -> Result<T, Failed> {
    let mut value = T::zeroed();
    check(
        call,
        query(size_of::<T>(), (&raw mut value).cast(), null_mut()),
    )?;
    Ok(value)
}

/// Runs a query for bytes, first for their number and then for at most a megabyte of them.
pub fn bytes(
    call: &'static str,
    query: impl Fn(usize, *mut c_void, *mut usize) -> i32,
) -> Result<Vec<u8>, Failed> {
    let mut size = 0;
    check(call, query(0, null_mut(), &mut size))?;
    let mut bytes = vec![0; size.min(1 << 20)];
    if !bytes.is_empty() {
        check(
            call,
            query(bytes.len(), bytes.as_mut_ptr().cast(), null_mut()),
        )?;
    }
    Ok(bytes)
}

/// Runs a query for text, which is cut at its first NUL and trimmed.
pub fn text(
    call: &'static str,
    query: impl Fn(usize, *mut c_void, *mut usize) -> i32,
) -> Result<String, Failed> {
    let bytes = bytes(call, query)?;
    let end = bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len());
    Ok(String::from_utf8_lossy(&bytes[..end]).trim().to_owned())
}

/// Runs a call that lists objects. The status `none` means an empty list.
///
/// Some drivers return a garbage count, so it is read only after success and never sizes an
/// allocation.
fn list(
    call: &'static str,
    none: i32,
    fill: impl FnOnce(u32, *mut Handle, *mut u32) -> i32,
) -> Result<Vec<Handle>, Failed> {
    let mut handles = [Handle::NULL; MOST_LISTED];
    let mut count = 0;
    let code = fill(MOST_LISTED as u32, handles.as_mut_ptr(), &mut count);
    if code == none {
        return Ok(Vec::new());
    }
    check(call, code)?;
    let listed = handles.into_iter().take(count as usize);
    Ok(listed
        .take_while(|&handle| handle != Handle::NULL)
        .collect())
}

type Out = *mut c_void;
type In = *const c_void;
type ListPlatforms = unsafe extern "system" fn(u32, *mut Handle, *mut u32) -> i32;

/// Declares each call with its place in a vendor's dispatch table, which `cl_khr_icd` fixes.
macro_rules! calls {
    ($($slot:literal $name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[derive(Clone, Copy)]
        #[allow(non_snake_case, reason = "OpenCL's own names")]
        pub struct Api {
            $(pub $name: unsafe extern "system" fn($($parameter),*) -> $result,)*
        }

        impl Api {
            /// # Safety
            /// `find` must give null or the address of the named call, valid for good.
            unsafe fn gather(find: impl Fn(usize, &str) -> In) -> Result<Api, String> {
                Ok(Api {$($name: {
                    let address = find($slot, concat!(stringify!($name), "\0"));
                    if address.is_null() {
                        return Err(format!("it lacks {}", stringify!($name)));
                    }
                    type Call = unsafe extern "system" fn($($parameter),*) -> $result;
                    // SAFETY: the caller vouches for the address, and the standard for the type.
                    unsafe { std::mem::transmute::<In, Call>(address) }
                },)*})
            }
        }
    };
}

calls! {
    1 clGetPlatformInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    2 clGetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
    3 clGetDeviceInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    4 clCreateContext(*const isize, u32, *const Handle, In, Out, *mut i32) -> Handle;
    7 clReleaseContext(Handle) -> i32;
    9 clCreateCommandQueue(Handle, Handle, u64, *mut i32) -> Handle;
    11 clReleaseCommandQueue(Handle) -> i32;
    14 clCreateBuffer(Handle, u64, usize, Out, *mut i32) -> Handle;
    18 clReleaseMemObject(Handle) -> i32;
    26 clCreateProgramWithSource(Handle, u32, *const *const u8, *const usize, *mut i32) -> Handle;
    27 clCreateProgramWithBinary(
        Handle, u32, *const Handle, *const usize, *const *const u8, *mut i32, *mut i32
    ) -> Handle;
    29 clReleaseProgram(Handle) -> i32;
    30 clBuildProgram(Handle, u32, *const Handle, *const c_char, In, Out) -> i32;
    32 clGetProgramInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    33 clGetProgramBuildInfo(Handle, Handle, u32, usize, Out, *mut usize) -> i32;
    34 clCreateKernel(Handle, *const c_char, *mut i32) -> Handle;
    37 clReleaseKernel(Handle) -> i32;
    38 clSetKernelArg(Handle, u32, usize, In) -> i32;
    40 clGetKernelWorkGroupInfo(Handle, Handle, u32, usize, Out, *mut usize) -> i32;
    42 clGetEventInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    44 clReleaseEvent(Handle) -> i32;
    45 clGetEventProfilingInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    46 clFlush(Handle) -> i32;
    48 clEnqueueReadBuffer(Handle, Handle, u32, usize, usize, Out, u32, In, *mut Handle) -> i32;
    49 clEnqueueWriteBuffer(Handle, Handle, u32, usize, usize, In, u32, In, *mut Handle) -> i32;
    56 clEnqueueMapBuffer(
        Handle, Handle, u32, u64, usize, usize, u32, In, *mut Handle, *mut i32
    ) -> Out;
    58 clEnqueueUnmapMemObject(Handle, Handle, Out, u32, In, *mut Handle) -> i32;
    59 clEnqueueNDRangeKernel(
        Handle, Handle, u32, *const usize, *const usize, *const usize, u32, In, *mut Handle
    ) -> i32;
}

/// A platform, with the calls that reach it.
#[derive(Clone, Copy)]
pub struct Platform {
    pub api: Api,
    pub handle: Handle,
}

impl Platform {
    /// The answer to the platform query `name`.
    pub fn text(&self, name: u32) -> Result<String, Failed> {
        // SAFETY: the platform lives as long as its library, and `text` sizes the buffer.
        text("clGetPlatformInfo", |size, out, got| unsafe {
            (self.api.clGetPlatformInfo)(self.handle, name, size, out, got)
        })
    }

    /// The platform's devices of every type.
    pub fn devices(&self) -> Result<Vec<Handle>, Failed> {
        let all = opencl3::device::CL_DEVICE_TYPE_ALL;
        // SAFETY: `list` gives room for as many handles as it says.
        list(
            "clGetDeviceIDs",
            CL_DEVICE_NOT_FOUND,
            |room, out, count| unsafe {
                (self.api.clGetDeviceIDs)(self.handle, all, room, out, count)
            },
        )
    }

    /// A context on one of the platform's devices. The caller releases it.
    pub fn context(&self, device: Handle) -> Result<Handle, Failed> {
        let platform = opencl3::context::context::CL_CONTEXT_PLATFORM;
        let properties = [platform, self.handle.address(), 0];
        // SAFETY: the properties end with 0, and one device is given.
        create("clCreateContext", |code| unsafe {
            (self.api.clCreateContext)(
                properties.as_ptr(),
                1,
                &device,
                null_mut(),
                null_mut(),
                code,
            )
        })
    }
}

/// Why a library gave no platforms.
#[derive(Debug, thiserror::Error)]
pub enum Unloadable {
    #[error("{0}")]
    Library(String),
    #[error("{0}")]
    Call(#[from] Failed),
}

/// A loaded library. It is never unloaded, because drivers leave threads and exit handlers behind.
pub struct Loaded(&'static Library);

impl Loaded {
    pub fn open(path: &Path) -> Result<Loaded, Unloadable> {
        // SAFETY: loading runs the library's own start-up code, which cannot be checked. That is
        // why it is done only in a child process, or where the caller has chosen to trust the
        // system's drivers.
        let opened = unsafe { open_library(path) };
        let library = opened
            .map_err(|error| Unloadable::Library(format!("{:#}", anyhow::Error::new(error))))?;
        Ok(Loaded(Box::leak(Box::new(library))))
    }

    /// The address of an exported symbol, or null. `name` must end with a NUL.
    fn address(&self, name: &str) -> In {
        // SAFETY: only the address is taken.
        unsafe {
            self.0
                .get::<In>(name.as_bytes())
                .map_or(std::ptr::null(), |found| *found)
        }
    }

    /// The file that the system found for a loader's name, if it can tell.
    pub fn path(&self) -> Option<String> {
        #[cfg(unix)]
        // SAFETY: all zeros is a valid `Dl_info`; the name that it gets lives with the library.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            let known = libc::dladdr(self.address("clGetPlatformIDs\0"), &mut found) != 0;
            if known && !found.dli_fname.is_null() {
                return Some(
                    std::ffi::CStr::from_ptr(found.dli_fname)
                        .to_string_lossy()
                        .into(),
                );
            }
        }
        None
    }

    /// The platforms that this library lists as a loader, or as a whole OpenCL such as Apple's.
    pub fn platforms_as_loader(&self) -> Result<Vec<Platform>, Unloadable> {
        // SAFETY: the names are looked up in a library that is never unloaded.
        let api =
            unsafe { Api::gather(|_, name| self.address(name)) }.map_err(Unloadable::Library)?;
        let handles = platforms_from(self.address("clGetPlatformIDs\0"))?;
        Ok(handles
            .into_iter()
            .map(|handle| Platform { api, handle })
            .collect())
    }

    /// The platforms of this library as a vendor's driver, found as a loader finds them.
    pub fn platforms_as_vendor(&self) -> Result<Vec<Platform>, Unloadable> {
        let handles = platforms_from(self.extension("clIcdGetPlatformIDsKHR\0"))?;
        let platforms = handles.into_iter().map(|handle| {
            let api = self.dispatch(handle).map_err(Unloadable::Library)?;
            Ok(Platform { api, handle })
        });
        platforms.collect()
    }

    /// The address of an extension function, or null. `name` must end with a NUL.
    fn extension(&self, name: &str) -> In {
        type Find = unsafe extern "system" fn(*const u8) -> In;
        let find = self.address("clGetExtensionFunctionAddress\0");
        if find.is_null() {
            return self.address(name);
        }
        // SAFETY: this is the call's type, and the name ends with a NUL.
        unsafe { std::mem::transmute::<In, Find>(find)(name.as_ptr()) }
    }

    /// Reads a vendor's calls from the dispatch table of its platform, as a loader does.
    fn dispatch(&self, platform: Handle) -> Result<Api, String> {
        /// In the first slot, this says that the calls must be asked for by name (ICD 2.0).
        const BY_NAME: u64 = 0x4F50_454E_434C_3331;
        type Find = unsafe extern "system" fn(Handle, *const u8) -> In;
        // SAFETY: by `cl_khr_icd` an object starts with a pointer to its table of calls, whose
        // first 66 slots are OpenCL 1.0's. `Find` is that extension's type for the call.
        unsafe {
            let table = *platform.0.cast::<*const In>();
            if table.is_null() {
                return Err("its platform has no table of calls".into());
            }
            if *table as u64 == BY_NAME {
                let find = self.extension("clIcdGetFunctionAddressForPlatformKHR\0");
                if !find.is_null() {
                    let find = std::mem::transmute::<In, Find>(find);
                    return Api::gather(|_, name| find(platform, name.as_ptr()));
                }
            }
            Api::gather(|slot, _| *table.add(slot))
        }
    }
}

/// Calls the function at `address`, which lists platforms or is null.
fn platforms_from(address: In) -> Result<Vec<Handle>, Unloadable> {
    if address.is_null() {
        return Err(Unloadable::Library("it is not an OpenCL driver".into()));
    }
    // SAFETY: both calls that list platforms have this type, and `list` gives the room it says.
    let listed = list(
        "clGetPlatformIDs",
        CL_PLATFORM_NOT_FOUND_KHR,
        |room, out, count| unsafe {
            std::mem::transmute::<In, ListPlatforms>(address)(room, out, count)
        },
    );
    Ok(listed?)
}

/// A driver's helper libraries lie beside it, where Windows looks only when told to.
#[cfg(windows)]
unsafe fn open_library(path: &Path) -> Result<Library, libloading::Error> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    let flags = if path.is_absolute() {
        LOAD_WITH_ALTERED_SEARCH_PATH
    } else {
        0
    };
    // SAFETY: the caller accepts that the library's start-up code runs.
    unsafe { Library::load_with_flags(path, flags).map(Into::into) }
}

#[cfg(not(windows))]
unsafe fn open_library(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller accepts that the library's start-up code runs.
    unsafe { Library::new(path) }
}
