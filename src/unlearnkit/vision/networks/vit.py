"""Pretrained vision transformers, fitted with a new last layer. They need the ``vit`` extra."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unlearnkit._core.checks import require_extra
from unlearnkit._core.progress import progress
from unlearnkit.methods.classifier import like
from unlearnkit.methods.copying import evaluating
from unlearnkit.vision.networks.convolutional import Normalise


class ViT(nn.Module):
    """A ``transformers`` backbone that takes images in [0, 1] of any size, and a linear head.

    Args:
        backbone: A model such as ``ViTModel`` or ``Dinov2Model``, whose first token is the class's.
        classes: The number of outputs.
        size: Images are scaled to this side, a multiple of the backbone's patch.
        mean: The channel means that the backbone was trained with.
        std: Their standard deviations.
    """

    def __init__(
        self,
        backbone: Any,
        classes: int,
        size: int,
        mean: tuple[float, ...] = (0.5,) * 3,
        std: tuple[float, ...] = (0.5,) * 3,
    ) -> None:
        super().__init__()
        self.size = size
        self.normalise = Normalise(3, mean, std)
        self.backbone = backbone
        self.head = nn.Linear(backbone.config.hidden_size, classes)

    def encode(self, images: Tensor, **options: Any) -> Any:
        """The backbone's output. A grey image's one channel is used for all three."""
        if images.shape[2:] != (self.size, self.size):
            images = functional.interpolate(images, (self.size, self.size), mode="bicubic")
        return self.backbone(self.normalise(images), **options)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encode(images).last_hidden_state[:, 0])
        return logits


def dinov2_small(classes: int, size: int = 84) -> ViT:
    """DINOv2's ViT-S/14, of 22 million parameters. At this size it sees 6 × 6 patches."""
    backbone = _download("facebook/dinov2-small")
    return ViT(backbone, classes, size, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def vit_base(classes: int, size: int, patch: int) -> ViT:
    """ViT-Base, of 86 million parameters, for images and patches of these sides."""
    backbone = _download("google/vit-base-patch16-224", add_pooling_layer=False)
    return ViT(resized(backbone, size, patch), classes, size)


def resized(backbone: Any, size: int, patch: int) -> Any:
    """A ``ViTModel`` for another image and patch size, with its two embeddings resampled."""
    old = backbone.config
    settings = type(old).from_dict(old.to_dict() | {"image_size": size, "patch_size": patch})
    new = type(backbone)(settings, add_pooling_layer=False)
    state = dict(backbone.state_dict())

    # A small patch's pixel stands for a block of the old one's, so it gets that block's weight.
    key = "embeddings.patch_embeddings.projection.weight"
    state[key] = functional.adaptive_avg_pool2d(state[key], patch) * (old.patch_size / patch) ** 2

    key, side = "embeddings.position_embeddings", old.image_size // old.patch_size
    grid = state[key][:, 1:].mT.unflatten(2, (side, side))  # 1 × width × side × side
    grid = functional.interpolate(grid, (size // patch,) * 2, mode="bicubic")
    state[key] = torch.cat([state[key][:, :1], grid.flatten(2).mT], dim=1)
    new.load_state_dict(state)
    new.set_attn_implementation("eager")
    return new


def _download(name: str, **options: Any) -> Any:
    require_extra("vit", "transformers")
    from transformers import AutoModel

    try:  # only the "eager" attention can hand over its weights
        return AutoModel.from_pretrained(
            name, use_safetensors=True, attn_implementation="eager", **options
        )
    except OSError as error:
        raise OSError(
            f"Cannot get {name} from Hugging Face or its cache. Run this once with a network, or "
            f"set HF_HOME to a cache that has it. ({error})"
        ) from error


def attention_rollout(model: ViT, images: Tensor, labels: Tensor | None = None) -> Tensor:
    """How much the class token draws on each patch, through all layers (Abnar and Zuidema, 2020).

    With ``labels``, each attention weight is first multiplied by the gradient of that class's
    logit, and only positive products count. That is the kind of map in the supplement's table 15.
    It depends on the last layer, so it can change although the attention has not.

    Returns:
        A map for each image, images × patches × patches, that sums to 1.
    """
    maps = []
    for row in progress(range(len(images)), "Attention"):
        image = like(model, images[row : row + 1]).clone().requires_grad_()
        with evaluating(model), torch.enable_grad():
            output = model.encode(image, output_attentions=True)
            layers = output.attentions  # each 1 × heads × tokens × tokens
            if labels is not None:
                logit = model.head(output.last_hidden_state[:, 0])[0, labels[row]]
                slopes = torch.autograd.grad(logit, layers)
                layers = [(a * slope).relu() for a, slope in zip(layers, slopes, strict=True)]
        flow = identity = torch.eye(layers[0].shape[-1]).to(image)
        for attention in layers:
            step = attention[0].detach().mean(dim=0) + identity  # the residual connection
            flow = step / step.sum(dim=1, keepdim=True) @ flow
        maps.append(functional.normalize(flow[0, 1:], p=1, dim=0))
    side = round(len(maps[0]) ** 0.5)
    return torch.stack(maps).view(-1, side, side).cpu()
