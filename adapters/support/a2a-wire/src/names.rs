//! What each dialect calls methods, states and roles.

use partywall_core::task::Stage;
use serde_json::Value;

/// A version of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    V1,
    V03,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    SetPush,
    GetPush,
    ListPush,
    DeletePush,
    ExtendedCard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Agent,
}

/// Each with its name in 1.0, then in 0.3.
const METHODS: [(Method, &str, &str); 11] = [
    (Method::Send, "SendMessage", "message/send"),
    (Method::Stream, "SendStreamingMessage", "message/stream"),
    (Method::Get, "GetTask", "tasks/get"),
    (Method::List, "ListTasks", ""),
    (Method::Cancel, "CancelTask", "tasks/cancel"),
    (Method::Subscribe, "SubscribeToTask", "tasks/resubscribe"),
    (Method::SetPush, "CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"),
    (Method::GetPush, "GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"),
    (Method::ListPush, "ListTaskPushNotificationConfigs", "tasks/pushNotificationConfig/list"),
    (Method::DeletePush, "DeleteTaskPushNotificationConfig", "tasks/pushNotificationConfig/delete"),
    (Method::ExtendedCard, "GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"),
];

/// In the order of their protobuf numbers, from 1.
const STAGES: [(Stage, &str, &str); 8] = [
    (Stage::Submitted, "TASK_STATE_SUBMITTED", "submitted"),
    (Stage::Working, "TASK_STATE_WORKING", "working"),
    (Stage::Completed, "TASK_STATE_COMPLETED", "completed"),
    (Stage::Failed, "TASK_STATE_FAILED", "failed"),
    (Stage::Canceled, "TASK_STATE_CANCELED", "canceled"),
    (Stage::InputRequired, "TASK_STATE_INPUT_REQUIRED", "input-required"),
    (Stage::Rejected, "TASK_STATE_REJECTED", "rejected"),
    (Stage::AuthRequired, "TASK_STATE_AUTH_REQUIRED", "auth-required"),
];

const ROLES: [(Role, &str, &str); 2] =
    [(Role::User, "ROLE_USER", "user"), (Role::Agent, "ROLE_AGENT", "agent")];

type Names<T> = [(T, &'static str, &'static str)];

impl Dialect {
    /// Reads a version such as `1.0` or `0.3.0`. The patch number makes no difference.
    pub fn of_version(version: &str) -> Option<Self> {
        let mut numbers = version.trim().splitn(3, '.').map(|number| number.parse::<u32>().ok());
        let (major, minor) = (numbers.next()??, numbers.next()??);
        match (major, minor, numbers.next()) {
            (_, _, Some(None)) => None,
            (1, 0, _) => Some(Self::V1),
            (0, 3, _) => Some(Self::V03),
            _ => None,
        }
    }

    pub fn version(self) -> &'static str {
        self.pick("1.0", "0.3")
    }

    /// `new` in 1.0, and `old` in 0.3.
    pub fn pick<T>(self, new: T, old: T) -> T {
        match self {
            Self::V1 => new,
            Self::V03 => old,
        }
    }

    pub fn method(self, name: &str) -> Option<Method> {
        self.named(&METHODS, name)
    }

    pub fn method_name(self, method: Method) -> &'static str {
        self.name(&METHODS, method)
    }

    pub fn stage(self, value: &Value) -> Option<Stage> {
        self.enumerated(&STAGES, value)
    }

    pub fn stage_name(self, stage: Stage) -> &'static str {
        self.name(&STAGES, stage)
    }

    pub(crate) fn role(self, value: &Value) -> Option<Role> {
        self.enumerated(&ROLES, value)
    }

    pub(crate) fn role_name(self, role: Role) -> &'static str {
        self.name(&ROLES, role)
    }

    /// ProtoJSON lets an enum be given by its number.
    fn enumerated<T: Copy>(self, names: &Names<T>, value: &Value) -> Option<T> {
        match crate::fields::integer(value) {
            Some(number) => Some(names.get(usize::try_from(number).ok()?.checked_sub(1)?)?.0),
            None => self.named(names, value.as_str()?),
        }
    }

    fn named<T: Copy>(self, names: &Names<T>, name: &str) -> Option<T> {
        let entry = names.iter().find(|(_, new, old)| self.pick(*new, *old) == name);
        entry.filter(|_| !name.is_empty()).map(|(item, ..)| *item)
    }

    fn name<T: PartialEq>(self, names: &Names<T>, item: T) -> &'static str {
        let entry = names.iter().find(|(known, ..)| *known == item);
        entry.map_or("", |(_, new, old)| self.pick(new, old))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_may_have_a_patch_number() {
        let read = Dialect::of_version;
        assert_eq!([read("1.0"), read("1.0.7")], [Some(Dialect::V1); 2]);
        assert_eq!([read("0.3"), read("0.3.0")], [Some(Dialect::V03); 2]);
        assert_eq!(["1", "1.1", "1.0.x", "0.30", "9.9", ""].map(read), [None; 6]);
    }

    #[test]
    fn an_enum_is_read_by_name_or_number() {
        for spelling in [json!("TASK_STATE_INPUT_REQUIRED"), json!(6), json!("6")] {
            assert_eq!(Dialect::V1.stage(&spelling), Some(Stage::InputRequired));
        }
        for unknown in [json!("input-required"), json!(0), json!(-1), json!(99), json!([])] {
            assert_eq!(Dialect::V1.stage(&unknown), None);
        }
        assert_eq!(Dialect::V03.method(""), None);
    }
}
