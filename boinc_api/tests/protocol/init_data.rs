//! Reading `init_data.xml`.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use boinc_api::{GpuAssignment, GpuVendor, InitData, Priority, Section};

use crate::random;

/// Each kind of flaw that a client's file can have.
const AWKWARD: &[u8] = b"<app_init_data>
<major_version>8</major_version><minor_version>2</minor_version><release>4</release>
<project_preferences>
<note>1 < 2 & <unclosed> \"</note>
<ncpus>99</ncpus><on/><off>0</off><place>M\xfcnster</place><code><![CDATA[a&amp;<b>]]></code>
</project_preferences>
<user_name>Ren&#195;&#169;e &amp; &lt;co></user_name>
<team_name>&#197;land &#x20ac; &bogus; &</team_name>
<boinc_dir>/srv/a&amp;b & <c/boinc</boinc_dir>
<authenticator>0123456789abcdef</authenticator>
<!-- <slot>9</slot> -->
<shm_key>-2130706431</shm_key><slot> 3 </slot><client_pid>77</client_pid>
<checkpoint_period>0.000000</checkpoint_period><wu_cpu_time>-1.#IND00</wu_cpu_time>
<gpu_type>intel_gpu</gpu_type><gpu_device_num>1</gpu_device_num><gpu_usage>0.500000</gpu_usage>
<ncpus>0.200000</ncpus><using_sandbox/><plan_class>opencl_intel_gpu</plan_class>
<computation_deadline>1e300</computation_deadline><new_in_version_9><slot>8</slot></new_in_version_9>
<host_info><p_ncpus>12</p_ncpus><domain_name>my-computer</domain_name></host_info>
<proxy_info><http_user_passwd>hunter2</http_user_passwd></proxy_info>
<app_file>a.exe</app_file><app_file>b.dll</app_file>
</app_init_data>
";

#[test]
fn an_ill_formed_file_is_read() {
    let init = InitData::parse(AWKWARD).unwrap();
    assert_eq!(
        (init.client_version, init.slot, init.client_pid),
        ((8, 2, 4), 3, Some(77))
    );
    assert_eq!(
        (&*init.user.name, &*init.user.team_name),
        ("Renée & <co>", "Åland € &bogus; &")
    );
    assert_eq!(init.boinc_dir, Path::new("/srv/a&amp;b & <c/boinc"));
    assert_eq!(
        (init.ncpus, init.threads(), init.priority),
        (0.2, 1, Some(Priority::BelowNormal))
    );
    assert_eq!(
        (init.checkpoint_period, init.wu_cpu_time),
        (Duration::from_secs(300), Duration::ZERO)
    );
    assert_eq!(
        (init.deadline, init.using_sandbox, init.fraction_done_range),
        (None, true, (0.0, 1.0))
    );
    assert_eq!(
        init.gpu,
        Some(GpuAssignment {
            vendor: GpuVendor::Intel,
            device_num: 1,
            opencl_index: None,
            usage: 0.5
        })
    );
    assert_eq!(init.app_files, ["a.exe", "b.dll"]);
    assert_eq!(init.host_info.number("p_ncpus"), Some(12.0));

    let preferences = init.project_preferences;
    let texts = ["note", "place", "code"].map(|name| preferences.text(name).unwrap());
    assert_eq!(texts, ["1 < 2 & <unclosed> \"", "Münster", "a&amp;<b>"]);
    assert_eq!(
        ["on", "off", "absent"].map(|name| preferences.flag(name)),
        [Some(true), Some(false), None]
    );
}

#[test]
fn a_windows_file_reads_the_same() {
    let lines: Vec<_> = AWKWARD.split(|&byte| byte == b'\n').collect();
    let windows = [
        &b"\xef\xbb\xbf<?xml version=\"1.0\"?>\r\n"[..],
        &lines.join(&b"\r\n"[..]),
    ]
    .concat();
    let (mut windows, unix) = (
        InitData::parse(&windows).unwrap(),
        InitData::parse(AWKWARD).unwrap(),
    );
    assert_eq!(
        windows.project_preferences.text("place").unwrap(),
        "Münster"
    );
    windows.project_preferences = unix.project_preferences.clone();
    assert_eq!(windows, unix);
}

#[test]
fn a_path_in_a_legacy_encoding_is_kept() {
    let init =
        InitData::parse(b"<app_init_data><boinc_dir>/caf\xe9</boinc_dir></app_init_data>").unwrap();
    #[cfg(unix)]
    assert_eq!(init.boinc_dir.as_os_str().as_encoded_bytes(), b"/caf\xe9");
    #[cfg(windows)]
    assert_eq!(init.boinc_dir, Path::new("/café"));
}

#[test]
fn secrets_do_not_print() {
    let init = InitData::parse(AWKWARD).unwrap();
    assert_eq!(init.authenticator.expose(), "0123456789abcdef");
    let printed = format!("{init:#?}");
    for secret in ["0123456789abcdef", "hunter2", "my-computer"] {
        assert!(!printed.contains(secret), "{printed}");
    }
}

#[test]
fn a_cut_file_is_refused_and_a_mangled_one_does_no_harm() {
    for length in 0..AWKWARD.len() - 1 {
        assert!(InitData::parse(&AWKWARD[..length]).is_err(), "{length}");
    }
    let mut random = random(2);
    for _ in 0..3000 {
        let mut bytes = AWKWARD.to_vec();
        for _ in 0..=random(12) {
            let alphabet = b"<>/&;#!?-[]\"' \0\xff\xc3=9e";
            bytes[random(AWKWARD.len())] = alphabet[random(alphabet.len())];
        }
        if let Ok(init) = InitData::parse(&bytes) {
            assert!(init.threads() >= 1 && !init.checkpoint_period.is_zero());
        }
        assert_eq!(Section::new(&bytes).raw(), bytes);
    }
}

#[test]
fn files_of_a_real_client_are_read() {
    let samples =
        std::env::var_os("PULSEFOLD_TEST_DATA").map(|data| Path::new(&data).join("boinc"));
    let Some(samples) = samples.filter(|samples| samples.is_dir()) else {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks boinc/ under PULSEFOLD_TEST_DATA"
        );
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED real init_data.xml: needs boinc/ under PULSEFOLD_TEST_DATA"
        );
        return;
    };
    let read = |name| {
        InitData::parse(&std::fs::read(samples.join(format!("init_data_{name}.xml"))).unwrap())
            .unwrap()
    };

    let cpu = read("cpu");
    assert_eq!(
        (cpu.client_version, cpu.gpu, cpu.ncpus, cpu.plan_class),
        ((7, 20, 5), None, 1.0, None)
    );
    let gpu = read("gpu").gpu.unwrap();
    assert_eq!(
        (gpu.to_string(), gpu.opencl_index),
        ("ATI GPU 1".into(), Some(1))
    );

    let awkward = read("awkward");
    assert_eq!(
        (&*awkward.user.name, &*awkward.user.team_name),
        ("Zoë & Co <x>", "Café > \"T\"")
    );
    assert_eq!(awkward.boinc_dir, Path::new("/srv/R&D café/boinc"));
    assert_eq!(
        (awkward.ncpus, awkward.project_preferences.number("ncpus")),
        (1.0, Some(99.0))
    );
    assert_eq!((awkward.priority, awkward.bounds.memory_bytes), (None, 2e8));
    assert_eq!(
        awkward.deadline,
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_795_385))
    );
    assert_eq!(
        awkward.global_preferences.flag("run_on_batteries"),
        Some(true)
    );
}
