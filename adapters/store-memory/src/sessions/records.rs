//! Usage, reservations, the audit trail, what is known of people, and their secrets.

use std::collections::{BTreeMap, HashMap};

use partywall_core::{
    ambient::Timestamp,
    audit::Entry,
    identity::{Groups, Principal},
    store::{Days, Secret, Suspension, Write},
    usage::{Account, Day, Reservation, Spend},
};
use uuid::Uuid;

#[derive(Default)]
pub(super) struct Records {
    pub(super) usage: BTreeMap<Account, Spend>,
    /// Each with the time at which it runs out.
    pub(super) reservations: BTreeMap<Uuid, (Reservation, Timestamp)>,
    pub(super) audit: Vec<Entry>,
    pub(super) groups: HashMap<Principal, Groups>,
    pub(super) suspensions: BTreeMap<Principal, Suspension>,
    pub(super) secrets: BTreeMap<Uuid, SecretRow>,
}

pub(super) struct SecretRow {
    pub(super) secret: Secret,
    pub(super) expires_at: Timestamp,
    pub(super) claimed_until: Timestamp,
}

impl Records {
    pub(super) fn add(&mut self, write: &Write) {
        write.begins_turn.iter().for_each(|account| self.count(account.clone(), Spend::TURN));
        self.audit.extend(write.audit.clone());
    }

    pub(super) fn count(&mut self, account: Account, spend: Spend) {
        let sum = self.usage.entry(account).or_default();
        *sum = sum.plus(spend);
    }

    pub(super) fn usage_of(
        &self,
        person: &Principal,
        days: Days,
    ) -> impl Iterator<Item = (&Account, &Spend)> {
        let day = days.from.unwrap_or(Day(i64::MIN));
        let first = Account {
            person: person.clone(),
            day,
            agent: String::new(),
            groups: Groups::default(),
        };
        self.usage
            .range(first..)
            .take_while(move |(it, _)| it.person == *person && days.contains(it.day))
    }

    pub(super) fn erase(&mut self, person: &Principal, entry: &Entry) {
        let mut has_any = false;
        let mut rename = |who: &mut Principal| {
            if person.reaches(who) {
                (*who, has_any) = (entry.owner.clone().with_actor(who.actor().cloned()), true);
            }
        };
        let hers = Vec::from_iter(self.usage.extract_if(.., |it, _| it.person == *person));
        for (mut account, spend) in hers {
            rename(&mut account.person);
            self.usage.insert(account, spend);
        }
        self.reservations.values_mut().for_each(|(it, _)| rename(&mut it.account.person));
        self.suspensions.values_mut().for_each(|it| rename(&mut it.by));
        for Entry { owner, by, .. } in &mut self.audit {
            by.iter_mut().chain([owner]).for_each(&mut rename);
        }
        self.audit.extend(has_any.then(|| entry.clone()));
        self.groups.retain(|who, _| !person.reaches(who));
        self.secrets.retain(|_, row| !person.reaches(&row.secret.owner));
    }
}
