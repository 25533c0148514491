//! OpenCL devices: finding them safely, and driving one without upsetting its driver.
