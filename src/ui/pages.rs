//! Routes each URL to its page, and renders it.

use anyhow::Result;
use hyper::StatusCode;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::cached_audit::CachedAudit;
use super::campaign;
use super::message::{Address, HTML, Reply, TEXT};
use crate::base::error::{bad_input, is_bad_input};
use crate::record::{Id, resolve};
use crate::report::{self, BudgetView, FindingEvidence, Format, Templates};

const IN_OVERVIEW: usize = 6;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../web/ui/", $name)))),*] };
}

pub struct Pages(Templates);

impl Pages {
    pub fn new() -> Self {
        Self(Templates::new(&templates![
            "frame.html",
            "widgets.html",
            "overview.html",
            "findings.html",
            "campaign.html",
            "node.html",
            "task.html",
            "editor.html",
            "history.html",
            "coverage.html",
            "error.html"
        ]))
    }

    pub fn answer(&self, cached_audit: &CachedAudit, address: &Address) -> Reply {
        let explain = |error: anyhow::Error| {
            let status = if is_bad_input(&error) {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::INTERNAL_SERVER_ERROR
            };
            self.fill(cached_audit, status, "error.html", format!("{error:#}").into())
        };
        let reply = self.route(cached_audit, address).or_else(explain);
        reply.unwrap_or_else(|error| {
            Reply::new(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error:#}"))
        })
    }

    fn route(&self, cached_audit: &CachedAudit, address: &Address) -> Result<Reply> {
        let parts: Vec<&str> = address.path.split('/').filter(|part| !part.is_empty()).collect();
        let (template, view) = match parts[..] {
            [] => ("overview.html", overview(cached_audit)),
            ["findings"] => ("findings.html", findings(cached_audit, address, None)?),
            ["findings", id] => (
                "findings.html",
                findings(cached_audit, address, Some(finding(cached_audit, id)?))?,
            ),
            ["findings", id, "disclosure"] => {
                let standing = &cached_audit.plan.findings[&finding(cached_audit, id)?];
                let draft = report::disclosure(cached_audit.hub, cached_audit.plan, standing)?;
                return Ok(Reply::download(
                    &format!("disclosure-{}.md", standing.id.short()),
                    draft,
                ));
            }
            ["campaign"] => ("campaign.html", campaign::overview(cached_audit)),
            ["campaign", "nodes", id] => ("node.html", campaign::node(cached_audit, id, address)?),
            ["campaign", "file"] => {
                ("editor.html", campaign::file(cached_audit, address.get("name"))?)
            }
            ["tasks", id] => ("task.html", campaign::task(cached_audit, id)?),
            ["history"] => ("history.html", cached_audit.timeline.page(address)),
            ["coverage"] => {
                let (ground, curve) = cached_audit.coverage_and_curve().clone();
                ("coverage.html", context! { ground, curve })
            }
            ["report"] => {
                let format: Format =
                    address.get("format").parse().map_err(|why| bad_input!("format: {why}"))?;
                let mut document = Vec::new();
                report::document(cached_audit.hub, cached_audit.plan, format, ".", &mut document)?;
                let document = String::from_utf8(document)?;
                return Ok(Reply::download(&format!("stakeout-report.{format}"), document));
            }
            _ => return Err(bad_input!("there is no page at {}", address.path)),
        };
        self.fill(cached_audit, StatusCode::OK, template, view)
    }

    fn fill(
        &self,
        cached_audit: &CachedAudit,
        status: StatusCode,
        template: &str,
        view: Value,
    ) -> Result<Reply> {
        let frame = context! {
            title => report::title(cached_audit.plan.pin),
            revision => cached_audit.plan.pin.snapshot_text(),
            to_judge => cached_audit.queue.to_judge,
            pulse => cached_audit.pulse,
            trouble => cached_audit.trouble.as_deref(),
            order => cached_audit.status.order.as_ref().map(report::order_text),
            damaged => cached_audit.status.damaged.len(),
        };
        Ok(Reply::new(status, HTML, self.0.fill(template, context! { frame, view })?))
    }
}

fn finding(cached_audit: &CachedAudit, id: &str) -> Result<Id> {
    let whole = id.parse().ok().filter(|id| cached_audit.plan.findings.contains_key(id));
    whole.map_or_else(|| resolve(id, "finding", cached_audit.plan.findings.keys().copied()), Ok)
}

fn overview(cached_audit: &CachedAudit) -> Value {
    let status = &cached_audit.status;
    let workers = status.workers.iter().map(|worker| {
        let claims = worker
            .claims
            .iter()
            .map(|claim| context! { record => Serde(claim), title => claim.task.title() });
        context! { record => Serde(worker), claims => Vec::from_iter(claims) }
    });
    context! {
        target => status.target.as_str(),
        change => status.change_text(),
        funnel => cached_audit.funnel.clone(),
        tasks => Serde(&status.tasks),
        workers => Vec::from_iter(workers),
        spent => Serde(&status.spent),
        budget => status.budget.as_ref().map(BudgetView::text),
        left => Serde(Vec::from_iter(status.left.iter().take(3 * IN_OVERVIEW))),
        left_count => status.left.len(),
        to_judge => cached_audit.queue.first_to_judge(IN_OVERVIEW),
        events => cached_audit.timeline.latest(IN_OVERVIEW),
    }
}

fn findings(cached_audit: &CachedAudit, address: &Address, chosen: Option<Id>) -> Result<Value> {
    let (queue, shown) = cached_audit.queue.page(address, chosen)?;
    let finding = shown.map(|id| {
        FindingEvidence::whole(
            &cached_audit.plan.findings[&id],
            cached_audit.plan,
            cached_audit.hub,
        )
    });
    Ok(context! { queue, finding => Serde(finding) })
}
