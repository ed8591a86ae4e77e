// Where the timeline's data comes from: the page's overview, and a server's scenes of a part of it.
import { unpack } from '../data/packet.js';
import { Scene } from '../data/scene.js';

/** @typedef {import('../data/recording.js').Track} Track */
/** @typedef {{begin: number, end: number}} Interval */

const MOST_RUNS = 256; // see src/output/view/request.h
const ZOOM_PER_SCENE = 6; // a scene is three times as wide as the view that asked for it

/**
 * @param {Track[]} tracks
 * @returns {string} such as 0-3,7-7
 */
function runsOf(tracks) {
  /** @type {number[][]} */
  const runs = [];
  for (const place of tracks.map((track) => track.place).sort((a, b) => a - b)) {
    const last = runs.at(-1);
    if (last && (place === last[1] + 1 || runs.length === MOST_RUNS)) last[1] = place;
    else runs.push([place, place]);
  }
  return runs.map((run) => run.join('-')).join();
}

export class Source {
  /**
   * @param {import('../data/recording.js').Recording} recording
   * @param {() => void} changed
   */
  constructor(recording, changed) {
    this.recording = recording;
    this.overview = recording.scene;
    this.changed = changed;
    /** @type {{scene: Scene, tracks: Set<Track>}?} */
    this.detail = null;
    this.isLoading = false;
    this.failure = '';
  }

  /**
   * The best scene that has all of this.
   * @param {Interval} interval
   * @param {Track[]} tracks
   */
  sceneFor({ begin, end }, tracks) {
    const { detail } = this;
    const covers = detail && detail.scene.begin <= begin && detail.scene.end >= end;
    return covers && tracks.every((track) => detail.tracks.has(track))
      ? detail.scene
      : this.overview;
  }

  /**
   * @param {Interval} interval
   * @param {Track} track
   */
  laneFor(interval, track) {
    return this.sceneFor(interval, [track]).lanes.get(track.id);
  }

  /**
   * Asks the server for these tracks around this interval, if that could show more.
   * @param {Interval} interval
   * @param {Track[]} tracks
   */
  async want({ begin, end }, tracks) {
    const { recording, overview } = this;
    const scene = this.sceneFor({ begin, end }, tracks);
    const held = scene === overview ? recording.tracks.length : (this.detail?.tracks.size ?? 0);
    const gain = ((scene.end - scene.begin) / (end - begin)) * (held / tracks.length);
    const lacksDepth = tracks.some(({ id }) => {
      const lane = overview.lanes.get(id);
      return scene === overview && lane && lane.lines < lane.depth;
    });
    if (!recording.served || this.isLoading || !tracks.length) return;
    if ((scene.whole && !lacksDepth) || gain < ZOOM_PER_SCENE) return;

    const first = Math.floor(Math.max(0, 2 * begin - end) / recording.tickS);
    const last = Math.ceil((2 * end - begin) / recording.tickS);
    this.isLoading = true;
    try {
      const [, token] = location.pathname.split('/');
      const answer = await fetch(`/${token}/scene/${first}-${last}/${runsOf(tracks)}`);
      if (!answer.ok) throw new Error(await answer.text());
      const { head, body } = await unpack(new Uint8Array(await answer.arrayBuffer()));
      Object.assign(recording.labelHeads, head.scene.labels);
      this.detail = {
        scene: new Scene(head.scene, body, recording.tickS),
        tracks: new Set(tracks),
      };
      this.failure = '';
    } catch (error) {
      this.failure = error instanceof Error ? error.message : String(error);
    }
    this.isLoading = false;
    this.changed();
  }
}
