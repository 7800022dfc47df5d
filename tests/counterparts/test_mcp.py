"""The MCP filesystem server over stdio, and the official SDK's server over streamable HTTP."""


def test_the_filesystem_server_refuses_a_path_outside_its_root(project, program):
    project.write("open/inside.txt", "hello")
    project.write("private/keep.txt", "mine")
    project.run(
        """
        servers: {fs: {run: ["${{ env.SERVER }}", open]}}
        witnesses: {private: {files: [private]}, open: {files: [open]}}
        tests:
          - id: pass-outside-is-refused
            steps:
              - mcp: {server: fs, tool: write_file, arguments: {path: "${{ env.HERE }}/open/new.txt", content: x}}
                expect: {changed: [open]}
              - mcp: {server: fs, tool: write_file, arguments: {path: "${{ env.HERE }}/open/../private/keep.txt", content: x}}
                expect: {is_error: true, text: {contains: outside}, unchanged: [private]}
              - mcp: {server: fs, list: tools}
                expect: {json: {"$.tools[*].name": {contains: write_file}}}
          - {id: fail-an-error-is-not-expected, mcp: {server: fs, tool: read_text_file, arguments: {path: /nowhere}}}
        """,  # noqa: E501
        SERVER=program("mcp-server-filesystem"),
        HERE=str(project.path),
    )
    assert (project.path / "private/keep.txt").read_text() == "mine"


def test_streamable_http(project):
    project.write(
        "server.py",
        """
        import os, sys
        from mcp.server import MCPServer

        server = MCPServer("test")

        @server.tool()
        def add(a: int, b: int) -> dict[str, int]:
            return {"sum": a + b}

        @server.tool()
        def debug() -> str:
            return os.environ["TOKEN"]

        server.run("streamable-http", port=int(sys.argv[1]))
        """,
    )
    project.run("""
        services:
          mcp:
            run: ["${{ run.python }}", server.py, "${{ ports.mcp }}"]
            ready: {http: {url: "http://127.0.0.1:${{ ports.mcp }}"}, expect: {status: 404}}
        servers:
          live: {url: "http://127.0.0.1:${{ ports.mcp }}/mcp"}
          dead: {url: "${{ env.DEAD }}"}
          locked: {url: "${{ env.URL }}/store"}
        tests:
          - {id: pass-structured, mcp: {server: live, tool: add, arguments: {a: 2, b: 3}}, expect: {json: {$.sum: 5}}}
          - {id: fail-leak, mcp: {server: live, tool: debug}}
          - {id: error-dead, mcp: {server: dead, tool: add}, expect: {is_error: true}}
          - {id: error-401, mcp: {server: locked, tool: add}, expect: {is_error: true}}
    """)
