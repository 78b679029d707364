apiVersion: v2
name: multikueue-dispatcher
description: Dispatches Kueue's jobs to worker clusters, in place of the built-in MultiKueue controller
type: application
version: 0.1.0
appVersion: 0.1.0
