//! What apps do: jobs, spends, grants, usage and corrections. Each request is sent until its answer is final.

use futures::TryFutureExt;
use futures::future::try_join_all;
use serde_json::{Value, json};
use tallyhold_rules::Time;
use tallyhold_rules::time::{DAY, MINUTE, SECOND};

use super::model::{Claim, MEMBERS, ON_KINDE, ON_PADDLE, ON_STRIPE, PRICED, TIGHT, TOPPED_UP};
use super::world::World;
use super::{Task, Violation};

pub fn any(world: &World) -> Task<'_> {
    let account = world.one_of(&[
        TIGHT, TIGHT, ON_STRIPE, ON_STRIPE, ON_KINDE, ON_KINDE, ON_PADDLE, PRICED, PRICED, PRICED, TOPPED_UP,
    ]);
    let member = world.chance(0.4).then(|| world.one_of(&MEMBERS));
    let actor = Actor { world, account, member, key: world.model.borrow_mut().fresh_key() };
    match world.pick(0..20) {
        16.. if account == PRICED => Box::pin(actor.project()),
        8..=11 if account == PRICED => Box::pin(actor.spend()),
        0..=11 => Box::pin(actor.job()),
        12..=14 => Box::pin(actor.spend()),
        15 => Box::pin(actor.grant()),
        16..=18 => Box::pin(record_usage(world)),
        // Enough at once for two instances to meet on a counter shard.
        _ if world.chance(0.1) => Box::pin(try_join_all((0..12).map(|_| record_usage(world))).map_ok(drop)),
        _ => Box::pin(correct(world, actor.key)),
    }
}

pub async fn change_plan(world: &World) -> Result<(), Violation> {
    let plan = json!({"plan": world.one_of(&["paced", "wide"])});
    match world.request("PATCH", &format!("/v1/accounts/{PRICED}"), plan).await? {
        (200, _) => Ok(()),
        other => unexpected("a change of plan", other),
    }
}

/// Whether all of its usage is admitted first, so that its limits must hold exactly.
fn is_exact(account: &str) -> bool {
    [TIGHT, PRICED].contains(&account)
}

fn month(time: &Value) -> String {
    time.as_str().unwrap_or_default().chars().take(7).collect()
}

fn unexpected<T>(what: &str, answer: (u16, Value)) -> Result<T, Violation> {
    Err(format!("{what} answered {} {}", answer.0, answer.1))
}

struct Actor<'a> {
    world: &'a World,
    account: &'static str,
    member: Option<&'static str>,
    key: String,
}

impl Actor<'_> {
    fn path(&self, kind: &str) -> String {
        format!("/v1/accounts/{}/{kind}/{}", self.account, self.key)
    }

    /// Sometimes two copies race. The answer is an admission if either got one.
    async fn put(&self, kind: &str, body: Value) -> Result<(u16, Value), Violation> {
        let path = self.path(kind);
        if self.world.chance(0.85) {
            return self.world.request("PUT", &path, body).await;
        }
        let (a, b) =
            futures::try_join!(self.world.request("PUT", &path, body.clone()), self.world.request("PUT", &path, body))?;
        if (a.0, b.0) == (201, 201) {
            return Err(format!("{path} was created twice"));
        }
        Ok(if a.0 < b.0 { a } else { b })
    }

    /// Acts on the hold. Sometimes another worker repeats its `total` without pause meanwhile.
    async fn act(&self, action: &str, body: Value, total: i64) -> Result<(u16, Value), Violation> {
        let (world, path) = (self.world, self.path("holds"));
        let (own, charge) = (format!("{path}/{action}"), format!("{path}/charge"));
        let repeats = async {
            for _ in 0..if world.chance(0.1) { 8 } else { 0 } {
                match world.request("POST", &charge, json!({"used": total})).await? {
                    (200 | 409, _) => {}
                    other => return unexpected(&charge, other),
                }
            }
            Ok(())
        };
        Ok(futures::try_join!(world.request("POST", &own, body), repeats)?.0)
    }

    fn admitted(&self, amount: i64, at: &Value, is_charged: bool) -> Result<(), Violation> {
        let claim = Claim { member: self.member, amount, month: is_charged.then(|| month(at)) };
        if self.account == TIGHT { self.world.model.borrow_mut().admit(&self.key, claim, &month(at)) } else { Ok(()) }
    }

    fn expect_entry(&self, kind: &str, used: Vec<i64>) {
        self.world.model.borrow_mut().entries.insert((self.account, format!("{kind}:{}", self.key)), used);
    }

    fn left_to_expire(&self, charged: Vec<i64>) -> Result<(), Violation> {
        self.expect_entry("hold", charged);
        Ok(())
    }

    async fn job(self) -> Result<(), Violation> {
        let (world, path) = (self.world, self.path("holds"));
        let lease = if is_exact(self.account) { 86_400 } else { world.one_of(&[5, 30, 300]) };
        let wanted = world.pick(1..if self.account == PRICED { 70 } else { 400 });
        let slot = (self.account == PRICED && world.chance(0.8)).then_some("agent");
        let at_least = world.chance(0.2).then(|| world.pick(1..wanted + 1));
        let body = json!({"feature": "tokens", "amount": wanted, "at_least": at_least, "member": self.member, "lease_seconds": lease, "slot": slot});
        let hold = match self.put("holds", body).await? {
            (200 | 201, hold) => hold,
            (402 | 429, _) => {
                world.model.borrow_mut().refused_holds.push((self.account, self.key));
                return Ok(());
            }
            // It was admitted, the answers were lost, and the lease ran out.
            (409, _) => return self.left_to_expire(vec![0]),
            other => return unexpected(&path, other),
        };
        let mut amount = hold["amount"].as_i64().unwrap_or(0);
        self.admitted(amount, &hold["created_at"], false)?;
        slot.map_or(Ok(()), |_| world.model.borrow_mut().take_slot(&self.key))?;
        let (mut total, mut charged_if_swept) = (0, vec![0]);
        for _ in 0..world.pick(0..4) {
            world.sleep(world.pick(0..3 * SECOND)).await;
            let (next_total, next_amount, action, body) = match world.pick(1..40) {
                step @ ..=8 => (total, amount + step, "extend", json!({"amount": amount + step})),
                // An earlier total that arrives late.
                9 | 10 => (total, amount, "charge", json!({"used": total / 2})),
                step => (total + step, amount, "charge", json!({"used": total + step})),
            };
            match self.act(action, body, total).await? {
                (200, _) => {
                    (total, amount, charged_if_swept) = (next_total, next_amount, vec![next_total.min(next_amount)])
                }
                (402, _) => {}
                // An earlier try may have been applied before the hold ended.
                (409, _) => {
                    charged_if_swept.push(next_total.min(next_amount));
                    return self.left_to_expire(charged_if_swept);
                }
                other => return unexpected(&path, other),
            }
        }
        if !is_exact(self.account) && world.chance(0.15) {
            return self.left_to_expire(charged_if_swept);
        }
        self.settle(amount, total, charged_if_swept).await
    }

    async fn settle(&self, amount: i64, total: i64, charged_if_swept: Vec<i64>) -> Result<(), Violation> {
        let (world, path) = (self.world, self.path("holds") + "/settle");
        let (used, charge_overrun) =
            (world.chance(0.5).then(|| world.pick(0..60)), !is_exact(self.account) && world.chance(0.2));
        world.model.borrow_mut().claims.remove(&self.key);
        world.model.borrow_mut().running.remove(&self.key);
        let hold = match self.act("settle", json!({"used": used, "charge_overrun": charge_overrun}), total).await? {
            (200, hold) => hold,
            other => return unexpected(&path, other),
        };
        let total = used.unwrap_or(total);
        if hold["status"] == "expired" {
            if charge_overrun && total > charged_if_swept[0] {
                self.expect_entry("overrun", vec![total - charged_if_swept[0]]);
            }
            self.expect_entry("hold", charged_if_swept);
            return Ok(());
        }
        let charged = if charge_overrun { total } else { total.min(amount) };
        self.expect_entry("hold", vec![charged]);
        let claim = Claim { member: self.member, amount: charged, month: Some(month(&hold["ended_at"])) };
        world.model.borrow_mut().claims.extend((self.account == TIGHT).then(|| (self.key.clone(), claim)));
        Ok(())
    }

    async fn spend(self) -> Result<(), Violation> {
        let amount = self.world.pick(1..50);
        match self.put("spends", json!({"feature": "tokens", "amount": amount, "member": self.member})).await? {
            (200 | 201, entry) => {
                self.expect_entry("spend", vec![amount]);
                self.admitted(amount, &entry["cycle_start"], true)
            }
            (402, _) => Ok(()),
            other => unexpected("a spend", other),
        }
    }

    /// Makes a project, or frees one that no resend can still bring back.
    async fn project(self) -> Result<(), Violation> {
        let (world, size) = (self.world, self.world.pick(1..4));
        let is_old = |(_, (_, since)): &(&String, &(i64, Time))| *since + MINUTE < world.now();
        let old = world.model.borrow().projects.iter().find(is_old).map(|(key, _)| key.clone());
        if let Some(key) = old.filter(|_| world.chance(0.5)) {
            world.model.borrow_mut().projects.remove(&key);
            let path = format!("/v1/accounts/{PRICED}/gauges/projects/{key}");
            return match world.request("DELETE", &path, Value::Null).await? {
                (204, _) => Ok(()),
                other => unexpected(&path, other),
            };
        }
        match self.put("gauges/projects", json!({"amount": size})).await? {
            (200 | 201, _) => world.model.borrow_mut().add_project(&self.key, size, world.now()),
            (402, _) => Ok(()),
            other => unexpected("a project", other),
        }
    }

    async fn grant(self) -> Result<(), Violation> {
        let (world, amount) = (self.world, self.world.pick(1..100));
        let expiry = world.chance(0.5).then(|| world.now() + world.pick(DAY..5 * DAY));
        let expires_at = expiry.map(|at| at.to_string());
        world.model.borrow_mut().lots.extend((self.account == PRICED).then(|| (self.key.clone(), (amount, expiry))));
        world.model.borrow_mut().tight_credits += if self.account == TIGHT { amount } else { 0 };
        world.model.borrow_mut().grants.insert((self.account, format!("grant:{}", self.key)), amount);
        match self.put("grants", json!({"feature": "tokens", "amount": amount, "expires_at": expires_at})).await? {
            (200 | 201, _) => Ok(()),
            other => unexpected("a grant", other),
        }
    }
}

async fn record_usage(world: &World) -> Result<(), Violation> {
    let event = |_| {
        let (account, key, amount) =
            (world.one_of(&[ON_STRIPE, ON_KINDE]), world.model.borrow_mut().fresh_key(), world.pick(1..30));
        let late_or_early = world.one_of(&[0, 0, -3 * DAY, 4 * MINUTE]) * world.pick(0..100) / 100;
        let at =
            (late_or_early != 0).then(|| (world.now() + late_or_early).max(world.schedule.anchor + MINUTE).to_string());
        let (feature, member) =
            (world.one_of(&["clicks", "clicks", "tokens"]), world.chance(0.3).then(|| world.one_of(&MEMBERS)));
        let event = json!({"account": account, "feature": feature, "key": key, "amount": amount, "at": at, "member": member, "billable": world.chance(0.95)});
        (event, ((account, format!("usage:{key}")), vec![amount]))
    };
    let (events, expected): (Vec<Value>, Vec<_>) = (0..world.pick(1..5)).map(event).unzip();
    let copies = (0..world.one_of(&[1, 1, 2])).map(|_| world.request("POST", "/v1/usage", json!({"events": events})));
    for answer in try_join_all(copies).await? {
        if answer.0 != 200 || answer.1.to_string().contains("rejected") {
            return unexpected("usage", answer);
        }
    }
    world.model.borrow_mut().entries.extend(expected);
    Ok(())
}

async fn correct(world: &World, key: String) -> Result<(), Violation> {
    let is_usage = |id: &str| id.starts_with("usage:") || id.starts_with("spend:");
    let known: Vec<_> = world
        .model
        .borrow()
        .entries
        .keys()
        .filter(|(account, id)| !is_exact(account) && is_usage(id))
        .cloned()
        .collect();
    if known.is_empty() {
        return Ok(());
    }
    let ((account, of), amount) = (world.one_of(&known), world.pick(1..12));
    let path = format!("/v1/accounts/{account}/corrections/{key}");
    match world.request("PUT", &path, json!({"of": of, "amount": amount, "reason": "a bot"})).await? {
        (200 | 201, _) => {
            drop(world.model.borrow_mut().entries.insert((account, format!("correction:{key}")), vec![-amount]))
        }
        (400, _) => {}
        other => return unexpected(&path, other),
    }
    Ok(())
}
