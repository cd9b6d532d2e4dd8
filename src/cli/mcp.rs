//! `mcp`: serves the commands for working from outside as MCP tools.
//! Each tool runs its command as a subprocess.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::process::Command;

use super::Exit;
use super::args::SandboxArgs;
use super::context::Context;
use crate::worker;

const INSTRUCTIONS: &str = "Work on a stakeout audit of the user's own code. Call `claim`, do what its prompt asks, \
    write result.json in the `out` folder, call `check` until it passes, then `submit`. Do each task in a fresh \
    context if you can.";
const TOKEN: (&str, &str) = ("token", "From `claim`");

struct ToolSpec {
    name: &'static str,
    about: &'static str,
    /// Each parameter's name and description. All are strings, named after the command's flags.
    parameters: &'static [(&'static str, &'static str)],
    uses_sandbox: bool,
}

const TOOLS: [ToolSpec; 5] = [
    ToolSpec {
        name: "claim",
        about: "Take one task. Returns its token, its folders and its prompt. A null token means that nothing is left for you, and `why` gives the reason.",
        parameters: &[
            ("role", "recon, hunt, validate or gap-fill; any if left out"),
            ("lease", "How long you need, such as 30m; 1h if left out"),
            (
                "as",
                "A name that you make up once for this context, and give each time. A context gets one seat on a panel, \
                 and none on what it hunted. If left out, all of this user's claims on this machine are one context",
            ),
            ("model", "Your model's name, for the record"),
            ("profile", "Also take the tasks that the topology gives to this profile"),
        ],
        uses_sandbox: true,
    },
    ToolSpec {
        name: "check",
        about: "Say whether result.json is valid, and run its reproducers through the gate. Writes nothing.",
        parameters: &[TOKEN],
        uses_sandbox: true,
    },
    ToolSpec {
        name: "renew",
        about: "Keep the task for another lease.",
        parameters: &[TOKEN],
        uses_sandbox: false,
    },
    ToolSpec {
        name: "submit",
        about: "Hand in result.json, and end the task.",
        parameters: &[TOKEN],
        uses_sandbox: true,
    },
    ToolSpec {
        name: "release",
        about: "Give the task back undone.",
        parameters: &[TOKEN],
        uses_sandbox: false,
    },
];

struct Server {
    variables: Vec<(&'static str, OsString)>,
    sandbox_flags: Vec<(&'static str, OsString)>,
}

pub fn serve(context: &Context, sandbox: &SandboxArgs) -> Result<Exit> {
    let server =
        Server { variables: context.variables().collect(), sandbox_flags: sandbox.flags() };
    worker::block_on(async { Ok(server.serve(rmcp::transport::stdio()).await?.waiting().await?) })?;
    Ok(Exit::Done)
}

impl ToolSpec {
    fn tool(&self) -> Tool {
        let property = |(name, about): &(&str, &str)| {
            ((*name).to_owned(), json!({"type": "string", "description": about}))
        };
        let required = Vec::from_iter(self.parameters.contains(&TOKEN).then_some(TOKEN.0));
        let schema = [
            ("type", json!("object")),
            ("properties", self.parameters.iter().map(property).collect()),
            ("required", json!(required)),
        ];
        let schema: JsonObject =
            schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Tool::new(self.name, self.about, schema)
    }
}

impl Server {
    async fn call(&self, verb: &ToolSpec, given: &JsonObject) -> Result<CallToolResult> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args([verb.name, "--json"])
            .envs(self.variables.clone())
            .stdin(Stdio::null())
            .kill_on_drop(true);
        for (flag, value) in self.sandbox_flags.iter().filter(|_| verb.uses_sandbox) {
            command.arg(flag).arg(value);
        }
        let mut token = None;
        for (name, value) in given.iter().filter(|(_, value)| !value.is_null()) {
            let is_known = verb.parameters.iter().any(|(known, _)| known == name);
            match value.as_str().filter(|_| is_known) {
                Some(text) if name == TOKEN.0 => token = Some(text),
                Some(text) => drop(command.arg(format!("--{name}={text}"))),
                None => anyhow::bail!(
                    "`{name}` is not one of this tool's parameters, which are all strings"
                ),
            }
        }
        let ran = command.arg("--").args(token).output().await?;
        anyhow::ensure!(!ran.stdout.is_empty(), "{}", String::from_utf8_lossy(&ran.stderr).trim());
        let answer: Value = serde_json::from_slice(&ran.stdout)?;
        let prompt = answer["prompt"].as_str().map(std::fs::read_to_string).transpose()?;
        Ok(CallToolResult::success(
            [answer.to_string()].into_iter().chain(prompt).map(ContentBlock::text).collect(),
        ))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("stakeout", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(TOOLS.iter().map(ToolSpec::tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let verb = TOOLS.iter().find(|verb| verb.name == request.name);
        let verb = verb.ok_or_else(|| ErrorData::invalid_params("there is no such tool", None))?;
        let given = request.arguments.unwrap_or_default();
        // Cancelling kills the command, since it could otherwise claim a task that nobody would work on.
        let result = context.ct.run_until_cancelled(self.call(verb, &given)).await;
        let result = result.unwrap_or_else(|| Err(anyhow::anyhow!("the call was cancelled")));
        let failure = |why: anyhow::Error| {
            CallToolResult::error(vec![ContentBlock::text(format!("{why:#}"))])
        };
        Ok(CallToolResponse::Complete(result.unwrap_or_else(failure)))
    }
}
