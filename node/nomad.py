"""A project's nodes as Nomad jobs, one each. Nomad decides where they run, and streams fence what it leaves behind."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from string import Template
from typing import Any

from tickplant.node.checking import Build, check_project, node_settings
from tickplant.node.gateway import is_loopback
from tickplant.project.access import Access
from tickplant.project.model import Project
from tickplant.project.node import parse_node_url
from tickplant.project.nodes import movable_nodes, no_such_node, urls_of
from tickplant.tuples.errors import DefinitionError

_LONGEST_SERVICE_NAME = 63
_HTTP_SUFFIX = "-http"


class _Hcl(Template):
    # Nomad's own language has a use for dollars and for braces.
    delimiter = "@"


_JOB = _Hcl("""\
# The node @node, written by `tickplant deploy nomad`.
job "@job" {
  type = "service"

  group "node" {
@placement

    network {
@ports
    }

    task "tickplant" {
      driver       = "raw_exec"
      user         = @user
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"

      config {
        command = @program
        args = [
@arguments
        ]
      }

      resources {
        cpu    = @cpu
        memory = @memory
      }

      # The project's variables, as in: nomad var put nomad/jobs/@job VENDOR_KEY=...
      template {
        destination = "secrets/variables.env"
        env         = true
        data        = <<-END
          {{ if nomadVarExists "nomad/jobs/@job" }}{{ with nomadVar "nomad/jobs/@job" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}{{ end }}
        END
      }
@blocks
    }
  }
}
""")
_STAYING = _Hcl("""\
    constraint {
      attribute = "${@attribute}"
      value     = @value
    }

    # It can run nowhere else, so it serves on while its host is cut off, and is restarted in place.
    disconnect {
      lost_after = "8760h"
      replace    = false
      reconcile  = "keep_original"
    }

    restart {
      attempts = 10
      interval = "1m"
      delay    = "2s"
      mode     = "delay"
    }""")
_MOVING = """\
    # It holds no stream, so it may start anywhere with an empty data folder.
    restart {
      attempts = 2
      interval = "5m"
      delay    = "2s"
      mode     = "fail"
    }

    reschedule {
      unlimited      = true
      delay          = "5s"
      delay_function = "constant"
    }"""
_GENERATION = """
      # The generation is the time at which Nomad's leader signed this placement's identity. A restart in place keeps
      # it, so a copy that was left behind can never overtake its replacement.
      identity {
        env = true
      }

      template {
        destination = "local/generation.env"
        env         = true
        change_mode = "noop"
        data        = <<-END
          {{ $claims := index (env "NOMAD_TOKEN" | split ".") 1 }}
          {{ $padded := print $claims (index (split "," ",,==,=") (len $claims | modulo 4)) }}
          TICKPLANT_GENERATION={{ printf "%.0f" ($padded | base64URLDecode | parseJSON).iat }}
        END
      }"""
_ADDRESSES = _Hcl("""
      # Where the nodes that move are now. Of two copies, the one with the higher generation counts.
      template {
        destination = "local/addresses"
        change_mode = "noop"
        data        = <<-END
@lines
        END

        wait {
          min = "200ms"
          max = "1s"
        }
      }""")
_ADDRESS = _Hcl("""\
          {{ $newest := -1 }}{{ range nomadService "@job" }}{{ $generation := index .Tags 0 | parseInt }}
          {{- if gt $generation $newest }}{{ $newest = $generation }}
          @node tcp://{{ if .Address | regexMatch ":" }}[{{ .Address }}]{{ else }}{{ .Address }}{{ end }}:{{ .Port }}
          {{- end }}{{ end }}""")
_SERVICE = _Hcl("""
      service {
        provider = "nomad"
        name     = "@name"
        port     = "@port"
        tags     = [@tags]
      }""")


@dataclass
class Site:
    """What is the same on every host."""

    # It begins the name of each job and service.
    name: str
    project: str
    program: str
    user: str
    # Each node that stays has a folder in it, unless the project names another.
    data: str
    cpu: int
    memory: int
    # By node, the Nomad client that it must run on.
    pins: Mapping[str, str] = field(default_factory=dict)


def nomad_jobs(folder: Path, site: Site) -> dict[str, str]:
    """Each job's text, by its name."""
    project = (built := check_project(folder)).project
    project.problems.raise_errors("no jobs were written")
    if not project.nodes:
        raise DefinitionError('the project names no nodes; add one, as in nodes.a.url = "tcp://10.0.0.1:8011"')
    for node in site.pins.keys() - project.nodes.keys():
        raise DefinitionError(no_such_node(node, list(project.nodes)))
    for path in (site.project, site.program, site.data):
        if not path.startswith("/"):
            raise DefinitionError(f"{path!r} is a path on the hosts, so give it in full, from /")
    names = _job_names(project, site.name)
    moving = {node: names[node] for node in movable_nodes(project)}
    return {job: _job(built, node, job, moving, site) for node, job in names.items()}


def _job_names(project: Project, prefix: str) -> dict[str, str]:
    """A service's name must be fit for DNS."""
    names = {node: re.sub("[_.]", "-", f"{prefix}-{node}".lower()) for node in project.nodes}
    taken = [name + suffix for name in names.values() for suffix in ("", _HTTP_SUFFIX)]
    longest = _LONGEST_SERVICE_NAME - len(_HTTP_SUFFIX)
    for node, name in names.items():
        if not re.fullmatch("[a-z0-9][a-z0-9-]*[a-z0-9]", name) or len(name) > longest:
            rule = f"up to {longest} ASCII letters, digits and inner hyphens"
            raise DefinitionError(f"Nomad cannot name a service {name!r}: it takes {rule}; change --name or the node's")
        if taken.count(name) > 1:
            raise DefinitionError(f"the node {node} and another would both have the service {name}; rename one")
    return names


def _job(built: Build, node: str, job: str, moving: dict[str, str], site: Site) -> str:
    project = built.project
    settings, (_, host, port) = node_settings(project, node), parse_node_url(urls_of(project)[node])
    _check_exposure(node, settings, built.access)
    options, blocks, ports = {"--node": _quoted(node)}, [], {"node": 0}
    if node in moving:
        options |= {"--data": '"${NOMAD_TASK_DIR}/data"', "--generation": '"${TICKPLANT_GENERATION}"'}
        options |= {"--host": '"${NOMAD_IP_node}"', "--advertise": '"${NOMAD_IP_node}"'}
        options |= {"--port": '"${NOMAD_PORT_node}"'}
        blocks.append(_GENERATION)
    else:
        if _is_local(host):
            raise DefinitionError(f"the node {node} stays on one host, so its url must name that host, not {host}")
        options |= {} if "data" in settings else {"--data": _quoted(str(Path(site.data, node)))}
        ports["node"] = settings.get("port", port)
    if others := [_ADDRESS.substitute(node=each, job=name) for each, name in moving.items() if each != node]:
        options["--addresses"] = '"${NOMAD_TASK_DIR}/addresses"'
        blocks.append(_ADDRESSES.substitute(lines="\n".join(others)))
    blocks.append(_SERVICE.substitute(name=job, port="node", tags=options.get("--generation", "")))
    if settings.get("http", True):
        ports["http"], options["--http-port"] = settings.get("http_port", 0), '"${NOMAD_PORT_http}"'
    if _is_gateway_open(settings):
        blocks.append(_SERVICE.substitute(name=job + _HTTP_SUFFIX, port="http", tags=""))
    arguments = [('"run"', _quoted(site.project)), *((f'"{name}"', value) for name, value in options.items())]
    return _JOB.substitute(
        node=node,
        job=job,
        placement=_MOVING if node in moving and node not in site.pins else _staying(host, site.pins.get(node)),
        ports="\n".join(_port(name, number) for name, number in ports.items()),
        user=_quoted(site.user),
        program=_quoted(site.program),
        arguments="\n".join(f"          {name}, {value}," for name, value in arguments),
        cpu=site.cpu,
        memory=site.memory,
        blocks="\n".join(blocks),
    )


def _port(name: str, number: int) -> str:
    return f'      port "{name}" ' + (f"{{ static = {number} }}" if number else "{}")


def _check_exposure(node: str, settings: dict[str, Any], access: Access) -> None:
    """The node would refuse to start, and say so only in the logs of an allocation."""
    if settings.get("insecure"):
        return
    if not settings.get("keys"):
        raise DefinitionError(f"the node {node} will listen beyond loopback; run `tickplant keys new`, and set keys")
    if _is_gateway_open(settings) and not access.needs_login:
        remedy = "define users, or set http-host = 127.0.0.1 or http = false"
        raise DefinitionError(f"the gateway of {node} will listen beyond loopback with no login; {remedy}")


def _is_gateway_open(settings: dict[str, Any]) -> bool:
    return settings.get("http", True) and not _is_local(settings.get("http_host", ""))


def _is_local(host: str) -> bool:
    return host == "localhost" or is_loopback(host)


def _staying(host: str, client: str | None) -> str:
    try:
        attribute, host = "attr.unique.network.ip-address", str(ip_address(host))
    except ValueError:
        attribute = "attr.unique.hostname"
    return _STAYING.substitute(attribute="node.unique.name" if client else attribute, value=_quoted(client or host))


def _quoted(text: str) -> str:
    """Nomad reads ${...} and %{...} again when it starts a task, and nothing escapes that."""
    if "${" in text or "%{" in text or not text.isprintable():
        raise DefinitionError(f"{text!r} cannot stand in a Nomad job; choose one with no ${{, %{{ or control character")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
