//! What an operator says about a command.

use serde::Deserialize;

/// Declares a back end's settings: the fields that it lists, each with its default, and those that
/// every child has. They are not a struct of their own, because serde cannot both flatten one and
/// name a key that it does not know.
#[doc(hidden)]
#[macro_export]
macro_rules! settings {
    (
        $(#[$about:meta])*
        pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty = $default:expr,)* }
    ) => {
        $crate::settings! {
            @with $(#[$about])* $name { $($(#[$doc])* $field: $type = $default,)* }
            /// Variables to set. They win over all others, and the child can read them.
            env: ::std::collections::BTreeMap<String, ::secrecy::SecretString>,
            /// The server's variables that the child is given. A model provider's key is lent unseen.
            pass_env: Vec<String>,
            /// The server's variables that the child can use and not see, each with where it may go.
            keys: ::std::collections::BTreeMap<String, $crate::Terms>,
            /// What else a confined child may read.
            readable: Vec<::std::path::PathBuf>,
            /// What it may dial. Default: public addresses, on ports 80 and 443.
            network: Option<Vec<$crate::Entry>>,
            /// How it is confined. Default: in namespaces.
            sandbox: $crate::Sandbox,
            /// Where the owners' folders are. Default: `partywall-work`, in the working directory.
            work_root: Option<::std::path::PathBuf>,
            /// How much memory it may hold, with all that it starts. Default: 4096.
            memory_mb: Option<::std::num::NonZeroU32>,
            /// How many processes and threads it may have. Default: 1024.
            max_pids: Option<::std::num::NonZeroU32>,
            /// How large its owner's folders may grow. Default: 10240.
            disk_mb: Option<::std::num::NonZeroU32>,
        }
    };
    (
        @with $(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }
        $($(#[$child_doc:meta])* $child:ident: $child_type:ty,)*
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, ::serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
            $($(#[$child_doc])* pub $child: $child_type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* $($child: Default::default(),)* }
            }
        }

        impl $name {
            /// What it says about running this command.
            #[doc(hidden)]
            pub fn for_child(&self, command: Vec<String>) -> $crate::Settings {
                $crate::Settings { command, $($child: self.$child.clone(),)* }
            }
        }
    };
}

settings! {
    /// How one command is run. The fields are named as the configuration's keys are.
    pub struct Settings {
        /// The program and its arguments.
        pub command: Vec<String> = Vec::new(),
    }
}

impl Settings {
    /// This command, with every default.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The first key besides `command` that is given.
    pub fn first_given(&self) -> Option<&'static str> {
        let given = [
            ("env", !self.env.is_empty()),
            ("pass_env", !self.pass_env.is_empty()),
            ("readable", !self.readable.is_empty()),
            ("sandbox", self.sandbox != Sandbox::default()),
            ("work_root", self.work_root.is_some()),
        ];
        first(given).or(self.first_that_needs_namespaces())
    }

    pub(crate) fn first_that_needs_namespaces(&self) -> Option<&'static str> {
        first([
            ("network", self.network.is_some()),
            ("keys", !self.keys.is_empty()),
            ("memory_mb", self.memory_mb.is_some()),
            ("max_pids", self.max_pids.is_some()),
            ("disk_mb", self.disk_mb.is_some()),
        ])
    }
}

fn first<const N: usize>(keys: [(&'static str, bool); N]) -> Option<&'static str> {
    keys.into_iter().find_map(|(key, is_given)| is_given.then_some(key))
}

/// How a child is confined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sandbox {
    /// In namespaces of its own, with limits, and with a network that only the server leads out of.
    #[default]
    Namespaces,
    /// By Landlock, which covers files and nothing else.
    Landlock,
    /// Not at all: it reaches whatever the server's user can.
    None,
}
