"""Streams one photo on loopback, behind a password. Run by the system's Python, for `gi`."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

photo, port, password = sys.argv[1:]
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f'( filesrc location="{photo}" ! jpegdec ! imagefreeze is-live=true '
    "! video/x-raw,framerate=10/1 ! jpegenc quality=90 ! rtpjpegpay name=pay0 )"
)
rights = GstRtspServer.RTSPPermissions()
token = GstRtspServer.RTSPToken()
token.set_string("media.factory.role", "user")
for right in ("media.factory.access", "media.factory.construct"):
    rights.add_permission_for_role("user", right, True)
factory.set_permissions(rights)
auth = GstRtspServer.RTSPAuth()
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", password), token)

server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/gate", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
