"""The HTTP layer through ASGI, with a player that answers with the number of its calls."""

import asyncio
import html
import json
import re

import httpx
import pytest
from gymnasium import spaces

from runner import Spec
from runner.serving import episodes as episodes_module
from runner.serving.app import make_app
from runner.serving.episodes import FINISHED, Episodes
from runner.serving.openapi import render_page
from runner.serving.reports import ReportReader
from runner.serving.settings import Settings

SPEC = Spec(dict.fromkeys("ab", spaces.Box(0, 1, (2,))), dict.fromkeys("ab", spaces.Discrete(3)))
SEEN = {"observations": {"a": [0, 1]}}
JSON = {"content-type": "application/json"}


class Player:
    def __init__(self):
        self.reports, self.ends, self.held = [], [], None

    def act(self, episode, report):
        self.reports.append(report)
        answer = asyncio.get_running_loop().create_future()
        if self.held is None:
            answer.set_result({"a": len(self.reports)})
        else:
            self.held.append(answer)
        return answer

    def end(self, episode, report):
        self.ends.append(report)


class Served:
    def __init__(self, loop, **settings):
        self.wait = loop.run_until_complete
        self.player = Player()
        self.episodes = Episodes(ReportReader(SPEC), self.player, Settings(**settings))
        transport = httpx.ASGITransport(make_app(SPEC, self.episodes, "test"))
        self.client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")

    def get(self, path, **options):
        return self.wait(self.client.get(path, **options))

    def post(self, path, body=None, **options):
        return self.wait(self.client.post(path, json=body, **options))

    def begin(self):
        return f"/episodes/{self.post('/episodes').json()['id']}"


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.delenv("MARL_TOKEN", raising=False)
    loop = asyncio.new_event_loop()
    yield lambda **settings: Served(loop, **settings)
    loop.close()


def fault(response):
    assert response.json()["detail"].startswith(response.json()["field"] or "")
    return response.status_code, response.json()["field"]


def test_the_spec_has_the_agents_their_spaces_and_the_limits(serve):
    spec = serve(max_episodes=3).get("/spec").json()
    assert spec["agents"] == ["a", "b"]
    assert spec["action_spaces"]["b"] == {"type": "Discrete", "n": 3, "start": 0}
    assert spec["observation_spaces"]["a"]["shape"] == [2]
    assert (spec["state_space"], spec["limits"]["max_episodes"]) == (None, 3)


def test_a_bad_request_names_its_field_and_changes_nothing(serve):
    server = serve()
    path = server.begin()
    bad = {
        "observations": [{"observations": {}}, {"observations": [1]}, {"observations": None}],
        "observations.c": [{"observations": {"a": [0, 0], "c": [0, 0]}}],
        "observations.a": [
            {"observations": {"a": value}}
            for value in ([0], [0, "1"], [0, None], [[0], 1], {}, [0, float("nan")], [0, 1e39])
        ],
        "reward": [{"reward": 1}],
        "rewards": [{"rewards": 1}],
        "rewards.a": [{"rewards": {"a": x}} for x in ("1", float("inf"), 1e30, 10**400, None)],
        "rewards.z": [{"rewards": {"z": 1}}],
        "terminated.a": [{"terminated": {"a": "no"}}],
        "infos.a": [{"infos": {"a": 1}}],
        "infos.a.score": [{"infos": {"a": {"score": 10**400}}}],
        "infos.a.action_mask": [
            {"infos": {"a": {"action_mask": mask}}}
            for mask in ([1, 1], [0, 0, 0], "abc", [1, None, 1], [1, 0.5, 1], {"x": {}}, [], 1)
        ],
        "actions.a": [
            *({"actions": {"a": action}} for action in (3, -1, 0.5, [0, 1], None)),
            {"actions": {"a": 0}, "infos": {"a": {"action_mask": [0, 1, 1]}}},
            {"actions": {"a": 0}, "terminated": {"a": True}},
        ],
        "actions.b": [{"actions": {"b": 0}}],
        "state": [{"state": [0]}],
        "step": [{"step": -1}, {"step": "0"}, {"step": 0.5}, {"step": True}],
    }
    for field, changes in bad.items():
        for change in changes:
            response = server.post(f"{path}/act", content=json.dumps(SEEN | change), headers=JSON)
            assert fault(response) == (422, field), change
    for text in (b"{", b"\xff", b"[" * 100_000, b"\x80\x04K\x01."):
        assert fault(server.post(f"{path}/act", content=text, headers=JSON)) == (400, "body")
    assert fault(server.post(f"{path}/act", [])) == (422, "body")
    assert fault(server.post(f"{path}/end", {"truncated": "yes"})) == (422, "truncated")
    assert fault(server.post("/episodes", {"seed": 1})) == (422, "seed")
    assert fault(server.post("/episodes/other/act", SEEN)) == (404, "id")
    assert server.post(f"{path}/act", SEEN | {"step": 0}).json() == {"actions": {"a": 1}}


def test_a_repeated_step_gets_the_earlier_answer_and_a_skipped_one_409(serve):
    server = serve()
    path = server.begin()
    assert fault(server.post(f"{path}/act", SEEN | {"step": 1})) == (409, "step")
    answers = [server.post(f"{path}/act", SEEN | {"step": s}).json() for s in (0, 0, 1, 0, 1, None)]
    assert [answer["actions"]["a"] for answer in answers] == [1, 1, 2, 1, 2, 3]
    for route, step in (("act", 4), ("end", 4), ("end", 2)):
        assert fault(server.post(f"{path}/{route}", SEEN | {"step": step})) == (409, "step")
    for _ in range(2):
        assert server.post(f"{path}/end", {"step": 3, "truncated": {"b": True}}).json() == {}
    (last,) = server.player.ends
    assert (last.is_last, last.terminated) == (True, {"a"})
    assert fault(server.post(f"{path}/act", SEEN)) == (409, "id")


def test_a_step_that_is_repeated_while_it_is_being_answered_is_played_once(serve):
    async def play():
        first, again = (
            asyncio.create_task(server.client.post(f"{path}/act", json=SEEN | {"step": 0}))
            for _ in range(2)
        )
        await asyncio.sleep(0.05)
        first.cancel()
        server.episodes.drop_idle()  # an episode that awaits its answer is not idle
        assert fault(await server.client.post(f"{path}/act", json=SEEN)) == (409, "step")
        assert fault(await server.client.post(f"{path}/end")) == (409, "step")
        (answer,) = server.player.held
        answer.set_result({"a": 2})
        return await again

    server = serve(idle_timeout=0.04)
    server.player.held = []
    path = server.begin()
    assert server.wait(play()).json() == {"actions": {"a": 2}}


def test_open_episodes_are_limited_and_idle_ones_are_abandoned(serve, monkeypatch):
    monkeypatch.setattr(episodes_module, "KEPT_ENDINGS", 2)
    server = serve(max_episodes=2)
    silent, busy = server.begin(), server.begin()
    server.post(f"{silent}/act", SEEN)
    full = server.post("/episodes")
    assert (*fault(full), full.headers["retry-after"]) == (429, "episodes", "1")
    for episode in server.episodes.open.values():
        episode.heard_at -= 61
    server.post(f"{busy}/act", SEEN)
    for _ in range(5):
        server.post(f"{server.begin()}/end")
    assert server.player.ends == [None]
    assert fault(server.post(f"{silent}/act", SEEN)) == (404, "id")
    assert server.post(f"{busy}/act", SEEN).status_code == 200
    assert (len(server.episodes.open), len(server.episodes._ended)) == (1, 2)


def test_bodies_are_limited_in_size_and_time_even_if_chunked(serve):
    async def chunks(count, pause=0):
        for _ in range(count):
            yield b" " * 40
            await asyncio.sleep(pause)
        yield json.dumps(SEEN).encode()

    server = serve(max_body=100, idle_timeout=0.2)
    path = f"{server.begin()}/act"
    assert server.post(path, content=chunks(1), headers=JSON).status_code == 200
    assert fault(server.post(path, content=chunks(3), headers=JSON)) == (413, "body")
    assert fault(server.post(path, content=b" " * 101, headers=JSON)) == (413, "body")
    assert fault(server.post(path, content=chunks(1, pause=9), headers=JSON)) == (408, "body")


def test_every_web_page_is_turned_away_and_the_servers_own_can_only_be_read(serve):
    server = serve()
    for field, status, values in [
        ("Origin", 403, ["https://site.example", "null", "http://127.0.0.1:8000"]),
        ("Sec-Fetch-Site", 403, ["cross-site", "same-site", "same-origin"]),
        ("Sec-Fetch-Dest", 403, ["iframe"]),
        ("Host", 403, ["site.example:8000", "127.0.0.1.site.example", "", "[", "x@localhost"]),
        ("Content-Type", 415, ["text/plain", "application/x-www-form-urlencoded"]),
    ]:
        for value in values:
            assert fault(server.post("/episodes", headers={field: value})) == (status, field)
    assert fault(server.post("/episodes", content=b"{}")) == (415, "Content-Type")
    assert fault(server.get("/spec", headers={"Host": "site.example"})) == (403, "Host")
    assert not server.episodes.open

    for host in ("localhost:8000", "[::1]:8000"):
        page = server.get("/docs", headers={"Host": host})
        assert "<h2>GET /spec</h2>" in page.text and "<script" not in page.text
    routes = server.get("/openapi.json", headers={"Sec-Fetch-Site": "same-origin"}).json()["paths"]
    for route in ("act", "end"):
        body = routes[f"/episodes/{{id}}/{route}"]["post"]["requestBody"]
        example = body["content"]["application/json"]["example"]
        assert server.post(f"{server.begin()}/{route}", example).is_success


def test_the_page_shows_every_route_and_field_and_loads_nothing():
    agent = "<script src=x>"
    spec = Spec({agent: spaces.Discrete(2)}, {agent: spaces.Discrete(2)})
    app = make_app(spec, Episodes(ReportReader(spec), Player(), Settings(token=None)), "test").app
    page = render_page(app.openapi())
    posts = [f"POST /episodes{path}" for path in ("", "/{id}/act", "/{id}/end")]
    assert re.findall("<h2>(.*)</h2>", page) == [*posts, "GET /spec"]
    assert "<dt>observations</dt>" in page and "<dt>truncated (optional)</dt>" in page
    assert html.escape(agent) in page
    assert "<script" not in page and "//" not in page


def test_with_a_token_all_but_the_page_needs_it(serve):
    server = serve(token="sesame")
    for given in ("", "Bearer", "Bearer sesam", "Basic sesame", "Bearer sésame".encode()):
        assert fault(server.get("/spec", headers={"Authorization": given})) == (
            401,
            "Authorization",
        )
    assert server.post("/episodes").status_code == 401
    headers = {"Authorization": "Bearer sesame", "Host": "trainer.example"}
    assert server.post("/episodes", headers=headers).status_code == 200
    page = server.get("/openapi.json")
    assert "Bearer TOKEN" in page.text and "securitySchemes" not in page.text
    assert '"a"' not in page.text


def test_at_the_end_waiting_and_later_requests_get_410(serve):
    async def play():
        waiting = asyncio.create_task(server.client.post(f"{path}/act", json=SEEN))
        while not server.player.held:
            await asyncio.sleep(0)
        server.episodes.close(*FINISHED)
        return await waiting

    server = serve()
    server.player.held = []
    path = server.begin()
    assert fault(server.wait(play())) == fault(server.post("/episodes")) == (410, None)
