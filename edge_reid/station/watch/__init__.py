"""From a camera, a video or a folder to one sighting per passing object."""
