//! Finding out whether a host allows namespaces, and what to change if it does not.

use std::{env, fs};

use partywall_core::BoxError;
use tempfile::TempDir;

use crate::{Error, Host, Program, Sandbox, Settings};

const OR_ELSE: &str = "Or set sandbox = \"landlock\", which confines files and nothing else.";

/// Makes namespaces once, if any program made with `host` so far needs them. The error says what
/// to change on this machine.
pub async fn try_namespaces(host: &Host) -> Result<(), BoxError> {
    if host.trusts_local_user()
        || host.coverage().iter().all(|it| it.sandbox != Sandbox::Namespaces)
    {
        return Ok(());
    }
    let root = TempDir::new()?;
    let settings = Settings { work_root: Some(root.path().into()), ..Settings::new(["/bin/sh"]) };
    let program = Program::new(&host.with_same_launcher(), "trial", settings)?;
    let started = program.start_empty().await.map(drop);
    program.shut_down().await;
    let Err(Error::NotConfined(exit)) = started else { return Ok(started?) };
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let fixes = fixes(read, &env::current_exe()?.display().to_string());
    Err(format!(
        "this host cannot give children namespaces of their own: {}\n{fixes}",
        exit.last_words
    )
    .into())
}

fn fixes(read: impl Fn(&str) -> String, program: &str) -> String {
    let is = |setting: &str, value| read(&format!("/proc/sys/{setting}")).trim() == value;
    let mut fixes = Vec::new();
    for (setting, value) in
        [("user/max_user_namespaces", 15000), ("kernel/unprivileged_userns_clone", 1)]
    {
        if is(setting, "0") {
            let setting = format!("{}={value}", setting.replace('/', "."));
            fixes.push(format!(
                "The kernel has them switched off. As root, run:\n  \
                 echo {setting} >> /etc/sysctl.d/60-partywall.conf && sysctl --system"
            ));
        }
    }
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        fixes.push(format!(
            "AppArmor keeps them from programs that have no profile. As root, put this in \
             /etc/apparmor.d/partywall, and run `apparmor_parser -r /etc/apparmor.d/partywall`:\n  \
             abi <abi/4.0>,\n  profile partywall \"{program}\" flags=(unconfined) {{ userns, }}"
        ));
    }
    let is_filtered = read("/proc/self/status").lines().any(|line| line == "Seccomp:\t2");
    let is_masked = read("/proc/self/mountinfo").contains(" /proc/sys ");
    if is_filtered || is_masked {
        fixes.push(
            "The server is itself confined. Start a container with these, taking the profile from \
             partywall's deploy folder:\n  --security-opt seccomp=deploy/seccomp.json \
             --security-opt apparmor=unconfined --security-opt systempaths=unconfined\n\
             Under systemd, leave out RestrictNamespaces, SystemCallFilter and the ProtectKernel \
             settings, as deploy/partywall.service does."
                .into(),
        );
    }
    if fixes.is_empty() {
        fixes.push("It needs Linux with user namespaces, outside any chroot, and room under the user.max_*_namespaces sysctls.".into());
    }
    format!("{}\n{OR_ELSE}", fixes.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_its_own_fix_and_no_other() {
        let hosts = [
            ("/proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces=15000"),
            ("/proc/sys/kernel/unprivileged_userns_clone", "0\n", "userns_clone=1"),
            ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "\"/opt/pw\" flags"),
            ("/proc/self/status", "Name:\tpw\nSeccomp:\t2\n", "seccomp=deploy/seccomp.json"),
            ("", "", "outside any chroot"),
        ];
        for (file, text, fix) in hosts {
            let said = fixes(|path| if path == file { text } else { "" }.into(), "/opt/pw");
            assert!(hosts.iter().all(|host| said.contains(host.2) == (host.2 == fix)), "{said}");
        }
    }
}
